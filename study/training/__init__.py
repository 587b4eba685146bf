"""Models, losses, update rules and the cohort loop."""
