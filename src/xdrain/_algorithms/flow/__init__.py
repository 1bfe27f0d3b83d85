"""Carry values along the paths that directions give."""
