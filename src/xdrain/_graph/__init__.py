"""Everything that knows of dask's graphs. Nothing here knows of xarray or of hydrology."""
