"""What a worker does with one image, on this machine or on another."""

import errno
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from acsfcm.batch.ledger import Row
from acsfcm.batch.memory import Allowance
from acsfcm.batch.thumbnail import thumbnail_name, write_thumbnail
from acsfcm.batch.workers import Failure
from acsfcm.errors import AcsfcmError
from acsfcm.export.outputs import file_name
from acsfcm.io.read import peek_pixels
from acsfcm.jobs.single import Job, naming_errors, read_image, resume_job
from acsfcm.jobs.streamed import excerpts_of_file, should_stream
from acsfcm.methods.pipeline import excerpts_of
from acsfcm.methods.result import Segmentation
from acsfcm.settings import Settings

if TYPE_CHECKING:
    from acsfcm.batch.scoring import Truth

_BYTES_A_PIXEL = 32  # decoding, labels, an overlay and a score, with room for 16 bits
_BYTES_STREAMING = 600 << 20
_LABELS_IF_UNKNOWN = 16
_KEPT_OF_IMAGE = ("kind", "count", "pages", "height", "width", "uncertainty", "left_out", "notes")
_KEPT_OF_LABEL = ("label", "name", "pixels", "fraction", "color", "mask_color", "mean_membership")


@dataclass(frozen=True)
class Task:
    """One image of a batch. It is also the `Notebook` of its job."""

    name: str
    job: Job
    output: Path
    truth: "Truth | None"

    def note(self, summary: dict[str, Any], result: Segmentation) -> dict[str, Any]:
        thumbnail = thumbnail_name(self.name)
        write_thumbnail(result, self.output / thumbnail)
        row = {key: summary[key] for key in _KEPT_OF_IMAGE} | {"thumbnail": thumbnail}
        row["labels"] = [{key: label[key] for key in _KEPT_OF_LABEL} for label in summary["labels"]]
        if not self.truth:
            return {"row": row}
        return {"row": row, "truth": self.truth.stamp, "scored": self._score(self.truth, summary, result)}

    def _score(self, truth: "Truth", summary: dict[str, Any], result: Segmentation) -> dict[str, Any]:
        if result.labels.shape[-2:] == (summary["height"], summary["width"]):
            return truth.score(self.name, result.labels)
        if "mask" not in self.job.outputs:
            return {"score_error": "a streamed image is scored from its mask: add mask to --save"}
        import tifffile

        mask = self.job.folder / file_name(self.job.stem, "mask", tiff_mask=True)
        return truth.score(self.name, tifffile.imread(mask))

    def is_current(self, noted: dict[str, Any]) -> bool:
        thumbnail = thumbnail_name(self.name)
        is_scored = not self.truth or noted.get("truth") == self.truth.stamp
        return is_scored and noted["row"]["thumbnail"] == thumbnail and (self.output / thumbnail).is_file()


class Sampling(NamedTuple):
    image: Path
    settings: Settings
    share: float


class Sampled(NamedTuple):
    kind: tuple[Any, ...]
    """Images of one kind can always be fitted together."""
    excerpts: list[Any]


def _room(
    allowance: Allowance | None,
    image: Path,
    settings: Settings,
    outputs: tuple[str, ...] = (),
    is_scored: bool = False,
) -> AbstractContextManager[None]:
    if allowance is None:
        return nullcontext()
    if not is_scored and should_stream(image, settings):
        return allowance.holding(_BYTES_STREAMING)
    wanted = settings.classes or settings.regions
    planes = (wanted if isinstance(wanted, int) else _LABELS_IF_UNKNOWN) * ("memberships" in outputs)
    return allowance.holding(peek_pixels(image) * (_BYTES_A_PIXEL + 4 * planes))


def _is_disk_full(error: BaseException | None) -> bool:
    if error is None:
        return False
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _is_disk_full(error.__cause__)


def _failing_alone(image: Path, work: Callable[[], Any]) -> Any:
    try:
        with naming_errors(image):
            return work()
    except AcsfcmError as error:
        return Failure(str(error).removeprefix(f"{image}: "), _is_disk_full(error))
    except Exception as error:  # a fault of ours in one image must not cost the user the others
        return Failure(f"unexpected {type(error).__name__}: {error}")


def segment_one(task: Task, allowance: Allowance | None) -> Row | Failure:
    job = task.job
    room = partial(_room, allowance, job.image, job.settings, job.outputs, bool(task.truth))
    done = _failing_alone(job.image, partial(resume_job, job, task, room))
    if isinstance(done, Failure):  # the reason goes into files that the user may pass on
        return done._replace(reason=done.reason.replace(f"{task.output}{os.sep}", ""))
    return done.noted["row"] | {"resumed": done.is_resumed} | (done.noted["scored"] if task.truth else {})


def _sample(task: Sampling, allowance: Allowance | None) -> Sampled:
    with _room(allowance, task.image, task.settings):
        if should_stream(task.image, task.settings):
            excerpts = excerpts_of_file(*task)
            page = excerpts[0].picture
        else:
            source = read_image(task.image, task.settings)
            excerpts, page = excerpts_of(source, task.settings, task.share), source.pages[0]
    return Sampled((page.bands, page.is_color, page.pixels.dtype.name, page.white), excerpts)


def sample_one(task: Sampling, allowance: Allowance | None) -> Sampled | Failure:
    return _failing_alone(task.image, partial(_sample, task, allowance))
