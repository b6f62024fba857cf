"""The errors that a user can cause, and the stated limits. Input past one is refused before any work."""

MAX_MEGAPIXELS = 500  # for a file that must be decoded whole; --max-megapixels raises it
MAX_BANDS = 1024
MAX_CLASSES = 1024
MAX_REGIONS = 5000
MAX_MODEL_MEGABYTES = 64


class AcsfcmError(ValueError):
    """An input could not be used. The message names the cause and, where there is one, the remedy."""


class UsageError(AcsfcmError):
    """An option is out of range, or does not go with another one."""
