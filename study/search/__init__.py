"""Spaces and rounds. The only importer of Optuna."""
