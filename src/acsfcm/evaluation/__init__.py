"""Read masks, and score segmentations against ground truth.

`masks` is the product's one mask reader. `job` uses it for `evaluate`, `keep` for `--mask`, and `marks`
for `--examples`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acsfcm.evaluation.job import evaluate

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    """Reading a `--mask` must not import the scores."""
    if name != "evaluate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from acsfcm.evaluation.job import evaluate

    return evaluate
