"""Read and write points, lines and polygons, for the command line."""
