"""What every other part builds on: images, windows, settings, errors, kernels and threads."""
