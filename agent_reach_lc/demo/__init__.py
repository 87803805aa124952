"""Sample services and a tour of them, for `reach demo`."""
