openapi: 3.1.0
info:
  title: Geocoding
  version: 1.0.0
  description: The place search of Open-Meteo, which needs no key.
servers:
  - url: https://geocoding-api.open-meteo.com/v1
paths:
  /search:
    get:
      operationId: find_place
      summary: Places with a given name, and their coordinates.
      parameters:
        - name: name
          in: query
          required: true
          description: A place's name or postcode.
          schema: {type: string}
        - name: count
          in: query
          description: The most places to return.
          schema: {type: integer, minimum: 1, maximum: 100}
      responses:
        "200": {description: The matching places.}
