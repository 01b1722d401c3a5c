openapi: 3.0.3
info:
  title: WeatherAPI forecast
  description: The one operation of weatherapi.com that this pack uses.
  version: "1"
servers:
  - url: https://api.weatherapi.com/v1
security:
  - ApiKeyAuth: []
paths:
  /forecast.json:
    get:
      operationId: forecast-weather
      summary: The weather now and for the coming days at one place
      parameters:
        - name: q
          in: query
          required: true
          description: A town, a postcode, or `latitude,longitude`
          schema: {type: string}
        - name: days
          in: query
          description: How many days to forecast
          schema: {type: integer, minimum: 1, maximum: 14}
        - name: lang
          in: query
          description: The language of condition texts, such as `de`
          schema: {type: string}
      responses:
        "200":
          description: The place, its current weather, and a forecast for each day under `forecast.forecastday`
components:
  securitySchemes:
    ApiKeyAuth: {type: apiKey, in: query, name: key}
