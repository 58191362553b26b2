"""Machine learning as logic, for devices too small for anything else."""
