# What the pack asks for. It grants nothing: `greentic allow packs/trip-planner` does.
version: 1
network:
  allow: ["https://geocoding-api.open-meteo.com", "https://api.open-meteo.com"]
