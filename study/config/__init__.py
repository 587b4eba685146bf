"""Experiments: their settings, defaults and files. Nothing here imports torch or MLflow."""
