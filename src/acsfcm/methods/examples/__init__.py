"""Classes that are taught by examples: a few strokes, or whole masks."""

from acsfcm.methods.examples.deep import taught_labellers
from acsfcm.methods.examples.fitting import fit_examples
from acsfcm.methods.examples.learning import learn_classes, learn_for_image, learn_from
from acsfcm.methods.examples.preview import Preview
from acsfcm.methods.examples.sampling import MarkSample, sample_marks

__all__ = [
    "MarkSample",
    "Preview",
    "fit_examples",
    "learn_classes",
    "learn_for_image",
    "learn_from",
    "sample_marks",
    "taught_labellers",
]
