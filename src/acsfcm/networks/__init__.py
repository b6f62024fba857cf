"""The runtime, the downloads, and each pretrained or shipped network."""
