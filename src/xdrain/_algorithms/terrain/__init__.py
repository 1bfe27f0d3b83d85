"""Measure a surface, or make one."""
