"""Between cells and shapes, and between one grid and another."""
