"""Tsetlin machines: estimators, vector kernels and clause sets."""
