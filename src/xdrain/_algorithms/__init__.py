"""The hydrology, on NumPy arrays that are north-up. Nothing here knows of dask or xarray."""
