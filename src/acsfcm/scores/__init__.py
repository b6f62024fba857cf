"""Score segmentations against ground truth."""
