"""Reading images and masks, and writing files safely."""
