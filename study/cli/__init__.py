"""regstudy from the command line, and under `mlflow run`."""
