# MADE-UP SAMPLE REPLIES, for trying the pack with --replay. They follow WeatherAPI's shape and are not real forecasts.
version: 1
exchanges:
  - request:
      url: "https://api.weatherapi.com/v1/forecast.json?q=Oslo&days=3&key={{secret:ApiKeyAuth}}"
    response:
      json:
        location: {name: Oslo, country: Norway}
        current: {temp_c: -2.5, condition: {text: Light snow}}
        forecast:
          forecastday:
            - {date: "2030-01-14", day: {mintemp_c: -6.1, maxtemp_c: -1.4, condition: {text: Light snow}}}
            - {date: "2030-01-15", day: {mintemp_c: -8.3, maxtemp_c: -3.2, condition: {text: Sunny}}}
            - {date: "2030-01-16", day: {mintemp_c: -4.7, maxtemp_c: 0.6, condition: {text: Overcast}}}
  - request:
      url: "https://api.weatherapi.com/v1/forecast.json?q=Nairobi&days=3&key={{secret:ApiKeyAuth}}"
    response:
      json:
        location: {name: Nairobi, country: Kenya}
        current: {temp_c: 22.4, condition: {text: Partly cloudy}}
        forecast:
          forecastday:
            - {date: "2030-01-14", day: {mintemp_c: 13.8, maxtemp_c: 26.1, condition: {text: Partly cloudy}}}
            - {date: "2030-01-15", day: {mintemp_c: 14.2, maxtemp_c: 24.9, condition: {text: Patchy rain}}}
            - {date: "2030-01-16", day: {mintemp_c: 13.5, maxtemp_c: 27.3, condition: {text: Sunny}}}
