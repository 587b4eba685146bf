"""Writes and reads runs. This is the only package that imports MLflow."""
