"""Runs recorded traces again. It imports nothing here, as pytest loads its plugin at every start."""
