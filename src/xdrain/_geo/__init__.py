"""Where a raster lies on the ground: its axes, its CRS, its cell sizes, and features on it."""
