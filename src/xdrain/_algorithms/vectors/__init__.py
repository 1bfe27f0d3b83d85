"""Between cells and points, lines or polygons."""
