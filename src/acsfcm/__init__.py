"""Cut out subjects, count and measure objects, and map classes in photos and scientific images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acsfcm.core.errors import AcsfcmError

if TYPE_CHECKING:
    from acsfcm.api import Analysis, analyze, learn, segment
    from acsfcm.estimator import ACSFCM
    from acsfcm.methods.model import Model
    from acsfcm.result import Result
    from acsfcm.scores.job import evaluate

__version__ = "0.3.0"
__all__ = ["ACSFCM", "AcsfcmError", "Analysis", "Model", "Result", "analyze", "evaluate", "learn", "segment"]

# Imported on first use, so that `acsfcm --help` loads neither NumPy nor Numba.
_HOMES = {
    "ACSFCM": "acsfcm.estimator",
    "Analysis": "acsfcm.api",
    "Model": "acsfcm.methods.model",
    "Result": "acsfcm.result",
    "analyze": "acsfcm.api",
    "evaluate": "acsfcm.scores.job",
    "learn": "acsfcm.api",
    "segment": "acsfcm.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'acsfcm' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
