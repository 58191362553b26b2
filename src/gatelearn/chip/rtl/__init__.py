"""The trainer in Amaranth."""
