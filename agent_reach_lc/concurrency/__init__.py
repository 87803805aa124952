"""Lets one async core serve any thread and any event loop."""
