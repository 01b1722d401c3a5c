# What this pack asks for. Hints grant nothing and start nothing: see bindings.example.yaml.
secrets:
  required: [token]
triggers:
  - {flow: greet, webhook: issues, verify: {hmac_sha256: {env: HOOK_SECRET}}, id_header: X-GitHub-Delivery}
