"""Classes of pixels, or of superpixels' deep features, found by ACSFCM."""
