"""Loads, fingerprints and exports the user's code."""
