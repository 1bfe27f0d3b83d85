"""Colours and maps."""
