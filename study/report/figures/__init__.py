"""Describes figures and draws them."""
