# The agent reads everything, writes only issues of acme/web, and needs a person for a delete.
# gitea.py replaces ORIGIN with the address of the Gitea that the suite started.
rules:
  - {when: tool.read_only, then: allow}
  # The method finds deletes that a name would miss, such as issue_clear_labels.
  - {tools: "gitea__issue_*", when: "tool.method == 'DELETE' && args.owner == 'acme' && args.repo == 'web'", then: ask}
  - {tools: ["gitea__issue_*"], when: "args.owner == 'acme' && args.repo == 'web'", then: allow}
  - {then: deny, reason: Only issues of acme/web may be changed.}
components:
  gitea:
    env:
      set: {MCP_BASE_URL: "ORIGIN/api/v1"}
    secrets:
      # Gitea wants the word `token` before the key, so the variable holds `token KEY`.
      AuthorizationHeaderToken: {env: GITEA_AUTHORIZATION}
    network:
      allow: ["GET ORIGIN/api/v1/**", "POST,PATCH,DELETE ORIGIN/api/v1/repos/acme/web/issues/**"]
