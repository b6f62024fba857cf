"""Read what annotation tools write: shapes, painted as label arrays, and lists of classes."""
