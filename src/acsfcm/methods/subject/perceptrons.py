"""The small fitted models behind the subject. `training/subject.py` fits them."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from acsfcm.graph.adjacency import Table


class Perceptron(NamedTuple):
    mean: Table
    spread: Table
    layers: list[Table]
    """The last row of each holds its biases."""

    def __call__(self, features: Table) -> Table:
        # Clipped, so that a picture unlike any photo cannot drive a unit far past what was fitted.
        values = ((features - self.mean) / self.spread).clip(-5, 5)
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return values @ self.layers[-1][:-1] + self.layers[-1][-1]


class Perceptrons(NamedTuple):
    prior: Perceptron
    """From saliency features to the log odds of the subject."""
    links: Perceptron
    """From a border's features to the logarithm of its link, for each unit of its length."""
    dissimilarities: Perceptron
    """From a node's evidence to the logarithms of how unlike the subject, and the background, it is."""


@cache
def fitted_perceptrons(deep: bool) -> Perceptrons:
    path = files("acsfcm.methods.subject") / "weights" / ("deep.npz" if deep else "plain.npz")
    with path.open("rb") as file, np.load(file) as arrays:

        def load(name: str) -> Perceptron:
            mean, spread, *layers = (arrays[key].astype(np.float32) for key in arrays if key.startswith(name))
            return Perceptron(mean, spread, layers)

        return Perceptrons(*map(load, Perceptrons._fields))
