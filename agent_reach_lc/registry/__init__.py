"""Entry models, and loading them from YAML, JSON and dicts."""
