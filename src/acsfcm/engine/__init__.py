"""Weighted points in, centres out. Knows nothing of images."""
