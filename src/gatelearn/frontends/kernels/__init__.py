"""Kernel SVMs, exactly, by splitting the box only where bounds on the scores leave the answer open."""
