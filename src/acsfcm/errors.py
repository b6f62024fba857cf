"""The errors that a user can cause."""


class AcsfcmError(ValueError):
    """An input could not be used. The message names the cause and, where there is one, the remedy."""


class UsageError(AcsfcmError):
    """An option is out of range, or does not go with another one."""
