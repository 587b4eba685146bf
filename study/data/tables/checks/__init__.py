"""Checks on a table that has been read. Some fit a small model, which the study never uses."""
