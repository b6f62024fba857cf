"""Classes that are taught by examples: a few strokes, or whole masks."""
