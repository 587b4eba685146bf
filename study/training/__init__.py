"""The models, and the loops that train them."""
