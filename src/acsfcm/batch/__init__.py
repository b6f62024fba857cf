"""A folder of images: finding them, running on processes or a cluster, resuming and reporting."""
