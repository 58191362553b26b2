"""A circuit as C."""
