# Finds the warmest of several cities with two of Open-Meteo's APIs, which need no key. It shows a fan-out, a
# sub-flow, a branch and an error route. To try it with no network:
#
#   greentic run packs/trip-planner --replay packs/trip-planner/samples.yaml
#
# For cities of your own:
#
#   greentic run packs/trip-planner --input '{"cities": ["Rome", "Riga"]}' \
#     --allow-net geocoding-api.open-meteo.com --allow-net api.open-meteo.com
pack_id: trip-planner
version: 0.1.0
components:
  - id: geocoding
    spec: geocoding.yaml
flows:
  - id: plan_trip
    file: flows/plan_trip.ygtc
    tags: [default]
  - id: city_weather
    file: flows/city_weather.ygtc
    # Not offered as a tool when the pack is served.
    tags: [internal]
