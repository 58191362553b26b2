"""Recordings of signals, their windows, and the features that a stream computes of them."""
