# What this pack asks for. Hints grant nothing: see `greentic allow`.
network:
  allow: ["https://api.weatherapi.com"]
secrets:
  required: [ApiKeyAuth]
