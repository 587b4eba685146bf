"""Reads a table's file, gives each column its role, and encodes it."""
