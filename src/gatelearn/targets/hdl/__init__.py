"""A circuit as hardware."""
