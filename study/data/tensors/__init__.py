"""Rows that reach the user's own model untouched: arrays, and Datasets that are read live."""
