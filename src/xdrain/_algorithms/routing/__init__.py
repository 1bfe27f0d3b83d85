"""Find where each cell's water goes, and how much gathers there."""
