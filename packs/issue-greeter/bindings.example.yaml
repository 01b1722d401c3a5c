# Put in your own forge and repository, and then run:
#   greentic serve packs/issue-greeter --bindings bindings.yaml --http 8080
triggers:
  - {flow: greet, webhook: issues, verify: {hmac_sha256: {env: HOOK_SECRET}}, id_header: X-GitHub-Delivery}
components:
  local:
    secrets:
      token: {env: FORGE_TOKEN}
    network:
      # The flow takes its address from the delivery, and can reach only this.
      allow: ["POST https://git.example.com/api/v1/repos/acme/web/issues/*/comments"]
