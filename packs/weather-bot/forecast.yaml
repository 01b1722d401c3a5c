# The one operation of WeatherAPI that the bot uses. The component is generated from this when the pack is loaded.
openapi: 3.0.3
info: {title: WeatherAPI forecasts, version: "1"}
servers: [{url: "https://api.weatherapi.com/v1"}]
security: [{ApiKeyAuth: []}]
paths:
  /forecast.json:
    get:
      operationId: forecast_weather
      summary: The weather now and for the coming days
      parameters:
        - {name: q, in: query, required: true, description: A place, schema: {type: string}}
        - {name: days, in: query, required: true, schema: {type: integer, minimum: 1, maximum: 14}}
      responses: {"200": {description: The forecast}}
components:
  securitySchemes:
    ApiKeyAuth: {type: apiKey, in: query, name: key}
