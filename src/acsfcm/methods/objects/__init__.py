"""The separate objects of a class."""
