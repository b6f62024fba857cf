"""Regions: from a boundary map, through superpixels and their graph, to a hierarchy and its cut."""
