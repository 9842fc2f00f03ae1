"""The query service, which ranks songs for a hum."""
