"""Trees, forests and boosted trees, translated split by split."""
