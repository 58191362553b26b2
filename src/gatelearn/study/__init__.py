"""Sweeps and searches, and the papers' experiments."""
