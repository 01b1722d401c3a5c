# Made-up sample replies, in the shape that WeatherAPI sends. They are not real weather.
version: 1
exchanges:
  - request:
      method: GET
      url: "https://api.weatherapi.com/v1/forecast.json?q=Oslo&days=3&key={{secret:ApiKeyAuth}}"
    response:
      status: 200
      json:
        location: {name: Oslo, country: Norway}
        current: {temp_c: -2.5, condition: {text: Light snow}}
        forecast:
          forecastday:
            - {date: "2027-01-04", day: {mintemp_c: -6.5, maxtemp_c: -1.5, condition: {text: Light snow}}}
            - {date: "2027-01-05", day: {mintemp_c: -9.5, maxtemp_c: -4.5, condition: {text: Sunny}}}
            - {date: "2027-01-06", day: {mintemp_c: -3.5, maxtemp_c: 1.5, condition: {text: Overcast}}}
