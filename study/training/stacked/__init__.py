"""Trains many models at once, as stacked tensors."""
