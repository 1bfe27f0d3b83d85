"""Carry values along D8 paths. Rivers, catchments and floods are built on these sweeps."""
