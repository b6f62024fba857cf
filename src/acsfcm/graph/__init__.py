"""The steps that cut a photo into connected parts: edges, superpixels, votes, merging and outlines."""
