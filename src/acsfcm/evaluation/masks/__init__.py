"""Reading masks and annotations as label arrays."""
