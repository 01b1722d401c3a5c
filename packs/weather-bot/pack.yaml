# A flow that asks a question, calls an API and writes a reply. To try it with no key and no network:
#
#   greentic run packs/weather-bot --replay packs/weather-bot/samples.yaml
#
# The samples know Oslo. For any other place, get a key from weatherapi.com and run:
#
#   greentic run packs/weather-bot --allow-net https://api.weatherapi.com --secret ApiKeyAuth=env:WEATHER_KEY
pack_id: weather-bot
version: 0.1.0
components:
  - id: weather_api
    spec: forecast.yaml
flows:
  - id: weather_bot
    file: flows/weather_bot.ygtc
    tags: [default]
