"""What a record shows, in sentences."""
