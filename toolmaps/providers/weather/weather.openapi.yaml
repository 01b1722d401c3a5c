openapi: 3.1.0
info:
  title: Weather
  version: 1.0.0
  description: Two operations of WeatherAPI.com.
servers:
  - url: https://api.weatherapi.com/v1
security:
  - ApiKeyAuth: []
paths:
  /current.json:
    get:
      operationId: current_weather
      summary: The weather at a place now.
      parameters:
        - $ref: "#/components/parameters/place"
      responses:
        "200": {description: The place and its conditions.}
  /forecast.json:
    get:
      operationId: forecast_weather
      summary: The forecast for a place, day by day.
      parameters:
        - $ref: "#/components/parameters/place"
        - name: days
          in: query
          description: How many days to cover, starting today.
          schema: {type: integer, minimum: 1, maximum: 14}
      responses:
        "200": {description: The place and one forecast for each day.}
components:
  parameters:
    place:
      name: q
      in: query
      required: true
      description: A town, a postcode, or latitude and longitude with a comma between them.
      schema: {type: string}
  securitySchemes:
    ApiKeyAuth: {type: apiKey, in: query, name: key}
