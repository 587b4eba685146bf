"""Turns requests to train into cohorts, and runs them in process, locally or on a cluster."""
