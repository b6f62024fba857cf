"""Sample one file for a fit over many, whether it is read whole or streamed."""

from pathlib import Path
from typing import Any

from acsfcm.analysis import Analysis
from acsfcm.jobs.single import read_image
from acsfcm.jobs.streamed import should_stream
from acsfcm.methods.sampler import Draw, Sampler
from acsfcm.methods.shading import evened
from acsfcm.settings import Settings


def sample_file(path: Path, settings: Settings, draw: Draw, budget: int) -> list[Any]:
    """What `draw` takes of the image; for deep classes, its superpixels."""
    if should_stream(path, settings):
        from acsfcm.jobs.streamed.scan import open_scan

        with open_scan(path, settings) as scan:
            return scan.with_shading(None).sampler().draw(draw, budget).samples
    image = read_image(path, settings)
    if settings.deep:
        from acsfcm.methods.deep_classes import deep_samples

        return deep_samples(Analysis(image, settings.threads, settings.deep_model))
    if settings.shading:
        image = evened(image, None, settings.threads)
    return Sampler.of(image.volumes).draw(draw, budget).samples
