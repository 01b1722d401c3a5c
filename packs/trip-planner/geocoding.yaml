openapi: 3.0.3
info: {title: Open-Meteo geocoding, version: "1"}
servers: [{url: "https://geocoding-api.open-meteo.com/v1"}]
paths:
  /search:
    get:
      operationId: find_place
      summary: Finds places by name. The reply has no `results` if there are none.
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}}
        - {name: count, in: query, schema: {type: integer, minimum: 1, maximum: 100}}
      responses: {"200": {description: "The places, best match first"}}
