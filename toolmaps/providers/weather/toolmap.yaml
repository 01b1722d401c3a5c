# yaml-language-server: $schema=../../../schemas/toolmap.schema.json
tools:
  - name: weather_api
    # An API description is turned into a component when it is first used. A .wasm goes here too.
    component: weather.openapi.yaml
    # On a component that lists its own tools, this entry means all of them.
    entry: tool_invoke
    timeout_ms: 10000
    max_retries: 2
    retry_backoff_ms: 250
