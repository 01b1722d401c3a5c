# Made-up sample replies, in the shape that Open-Meteo sends. They are not real weather.
version: 1
exchanges:
  - request: {method: GET, url: "https://geocoding-api.open-meteo.com/v1/search?name=Oslo&count=1"}
    response: {status: 200, json: {results: [{name: Oslo, latitude: 59.91, longitude: 10.75}]}}
  - request: {method: GET, url: "https://geocoding-api.open-meteo.com/v1/search?name=Lisbon&count=1"}
    response: {status: 200, json: {results: [{name: Lisbon, latitude: 38.72, longitude: -9.13}]}}
  - request: {method: GET, url: "https://geocoding-api.open-meteo.com/v1/search?name=Reykjavik&count=1"}
    response: {status: 200, json: {results: [{name: Reykjavik, latitude: 64.14, longitude: -21.9}]}}
  # This one takes the other side of the branch.
  - request: {method: GET, url: "https://geocoding-api.open-meteo.com/v1/search?name=Atlantis&count=1"}
    response: {status: 200, json: {generationtime_ms: 0.4}}

  - request:
      method: GET
      url: "https://api.open-meteo.com/v1/forecast?latitude=59.91&longitude=10.75&daily=temperature_2m_max&timezone=auto&forecast_days=1"
    response: {status: 200, json: {daily: {time: ["2027-01-04"], temperature_2m_max: [-1.5]}}}
  - request:
      method: GET
      url: "https://api.open-meteo.com/v1/forecast?latitude=38.72&longitude=-9.13&daily=temperature_2m_max&timezone=auto&forecast_days=1"
    response: {status: 200, json: {daily: {time: ["2027-01-04"], temperature_2m_max: [15.5]}}}
  # This one takes the error route.
  - request:
      method: GET
      url: "https://api.open-meteo.com/v1/forecast?latitude=64.14&longitude=-21.9&daily=temperature_2m_max&timezone=auto&forecast_days=1"
    response: {status: 500, json: {error: true, reason: Made-up outage}}
