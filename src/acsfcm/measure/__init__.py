"""Objects, sizes and outlines, from arrays of labels."""
