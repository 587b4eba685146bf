"""Trains and scores one module as it is, with torch's own optimizers or the user's own loop."""
