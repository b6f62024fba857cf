"""Work on files: one image, a streamed one, or a folder."""
