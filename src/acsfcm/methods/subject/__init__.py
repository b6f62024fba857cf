"""The subject of a photo, and its matte."""
