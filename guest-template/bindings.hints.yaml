# What this pack asks for. The operator grants it with `greentic allow`.
network:
  allow: ["https://api.github.com"]
secrets:
  required:
    - key: GITHUB_TOKEN
      required: false
      description: A GitHub token, for private repositories and a higher rate limit
      in: header:Authorization
