"""A circuit as text in each format, and checks of what was written."""
