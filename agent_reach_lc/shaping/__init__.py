"""Turns a result into what the model reads."""
