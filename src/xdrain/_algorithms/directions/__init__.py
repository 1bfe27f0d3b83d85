"""Find where each cell's water goes."""
