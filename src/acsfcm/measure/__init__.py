"""Components, sizes and outlines, from arrays of labels."""
