"""Classes and regions of a picture."""
