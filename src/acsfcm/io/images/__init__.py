"""One reader for each family of formats, and the code that gives their samples a meaning."""
