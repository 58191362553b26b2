"""What a bundle costs on a device: its size, and how fast it answers."""
