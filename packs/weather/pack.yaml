pack_id: weather
version: 0.1.0
kind: application
publisher: greentic-samples
components:
  - id: weather_api
    spec: weatherapi.yaml
flows:
  - id: weather_bot
    file: flows/weather_bot.ygtc
    tags: [default]
