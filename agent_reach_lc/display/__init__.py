"""HTML views for notebooks and browsers."""
