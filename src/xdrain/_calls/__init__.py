"""The public functions, by topic: xarray in, and xarray, a table or a picture out."""
