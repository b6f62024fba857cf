"""Find the masks in a folder, and pair them with predictions or images by name."""
