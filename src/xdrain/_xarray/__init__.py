"""Between xarray and the engine: a call's inputs, its tiles, and its results with their tags."""
