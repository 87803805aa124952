"""Ranking tools for an intent."""
