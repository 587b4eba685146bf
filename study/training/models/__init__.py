"""The linear model, the MLP and the user's module."""
