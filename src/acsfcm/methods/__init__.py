"""The ways to segment a picture, and the results that they share."""
