"""The gateway's routes. Each asks for its right first, and holds no policy of its own."""
