"""JSON Schema work: checking and repairing arguments, and showing a schema to a model."""
