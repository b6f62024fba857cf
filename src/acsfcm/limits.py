"""The stated limits. Input past one is refused before any work is done."""

MAX_MEGAPIXELS = 500  # for a file that must be decoded whole; --max-megapixels raises it
MAX_BANDS = 1024
MAX_CLASSES = 1024
MAX_REGIONS = 5000
MAX_MODEL_MEGABYTES = 64
