"""Paint the shapes of annotation files as label arrays."""
