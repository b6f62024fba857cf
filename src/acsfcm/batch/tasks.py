"""What a worker does with one image, on this machine or on another."""

import errno
import os
import re
import tempfile
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from acsfcm.batch.folder import Row
from acsfcm.batch.memory import Allowance
from acsfcm.batch.thumbnail import has_previews, write_previews
from acsfcm.batch.workers import Failure
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import MASK
from acsfcm.core.settings import Settings
from acsfcm.io.images.read import peek_pixels
from acsfcm.io.manifest import real_path
from acsfcm.jobs.inputs import should_stream
from acsfcm.jobs.many import sample_file
from acsfcm.jobs.saving import Saved
from acsfcm.jobs.single import Job, JobRun, naming_errors
from acsfcm.methods.classes.sampler import Draw
from acsfcm.methods.result import Segmentation

if TYPE_CHECKING:
    from acsfcm.batch.scoring import Scored, Truth

_BYTES_A_PIXEL = 32  # decoding, labels, an overlay and a score, with room for 16 bits
_BYTES_A_PIXEL_TO_REFINE = 32  # a subject's matting, or splitting objects
_BYTES_STREAMING = 600 << 20
_LABELS_IF_UNKNOWN = 16
_OTHER_LABELS = "The edited mask was made for other labels. Check that its numbers still mean the same."
_OTHER_IMAGE = "The image has changed since its mask was edited. Delete the mask to segment it again."
MARKS_NOT_USED = (
    "Another program changed its mask, so that is kept and the editor's marks are not used. "
    "Delete the mask to use them."
)
_KEPT_OF_IMAGE = "kind count edited unlike_examples pages height width unit uncertainty left_out notes"
_KEPT_OF_LABEL = "label name pixels fraction size millilitres color mask_color mean_membership"


@dataclass(frozen=True)
class Task:
    """One image of a batch."""

    name: str
    job: Job
    output: Path
    truth: "Truth | None"


class Done(NamedTuple):
    row: Row
    parts: dict[str, Any]
    """As in `Saved`."""
    remaining: list[str]


class Sampling(NamedTuple):
    image: Path
    settings: Settings
    draw: Draw
    budget: int


def _room(
    allowance: Allowance | None,
    image: Path,
    settings: Settings,
    outputs: Container[str] = (),
    is_scored: bool = False,
) -> AbstractContextManager[None]:
    if allowance is None:
        return nullcontext()
    if not is_scored and should_stream(image, settings):
        return allowance.holding(_BYTES_STREAMING)
    wanted = settings.classes or settings.regions
    labels = wanted if isinstance(wanted, int) else _LABELS_IF_UNKNOWN
    each = _BYTES_A_PIXEL + (4 * labels if "memberships" in outputs else 0)
    if settings.subject or settings.objects is not None:
        each += _BYTES_A_PIXEL_TO_REFINE
    return allowance.holding(each * peek_pixels(image, settings.channel_axis))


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


def _without_folders(reason: str, task: Task) -> str:
    """Make the paths in an error relative, since it goes into files that the user may pass on."""
    settings = task.job.settings
    paths = [task.job.image, task.output, *settings.files().values(), settings.deep_model]
    paths += [task.truth and task.truth.source.path, os.path.expanduser("~"), tempfile.gettempdir()]  # noqa: PTH111
    spellings = [spell(Path(path)) for path in paths if path for spell in (Path.absolute, real_path)]
    folders = {str(folder).rstrip(os.sep) for path in spellings for folder in (path, *path.parents)}
    longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    separator = re.escape(os.sep)
    # An OSError doubles the backslashes of Windows. A path starts after a space, a quote or a bracket.
    folder = f"(?:{longest_first}){separator}".replace(separator, f"{separator}+")
    return re.sub(rf"""(?<![^\s'"`(\[]){folder}(?=\S)""", "", reason)


def _score(task: Task, truth: "Truth", run: JobRun, saved: Saved) -> "Scored":
    from acsfcm.batch.scoring import Scored

    result, summary = saved.result, saved.summary
    if result.overview_step in (None, 1):
        return truth.score(task.name, result.labels, summary, result.source)
    if not (run.edited_mask or "mask" in task.job.outputs):
        return Scored({"score_error": "a streamed image is scored from its mask: add mask to --save"})
    import tifffile

    return truth.score(
        task.name, tifffile.imread(task.job.folder / MASK.name(task.job.stem, ".tif")), summary
    )


def _asked_of(task: Task) -> dict[str, Any]:
    """What an image's notes depend on, apart from its result."""
    outputs = task.job.outputs
    return {"name": task.name, "cutout": outputs.finish.stamp}


def _row(summary: dict[str, Any]) -> Row:
    def kept(entries: dict[str, Any], keys: str) -> dict[str, Any]:
        return {key: entries[key] for key in keys.split() if key in entries}

    row = kept(summary, _KEPT_OF_IMAGE)
    row["labels"] = [kept(entry, _KEPT_OF_LABEL) for entry in summary["labels"]]
    if objects := summary.get("objects"):
        row["objects"] = objects["count"]
        for entry in row["labels"]:
            entry["objects"] = objects["counts"].get(str(entry["label"]))
        if row["kind"] == "subject" and objects["count"]:  # its named things have labels of their own
            row["labels"][0]["objects"] = objects["count"]
    return row


def _may_mean_otherwise(mask: dict[str, Any], result: Segmentation) -> bool:
    """Whether an edited mask, with this `about`, was made for other labels than the present ones."""
    if not mask:
        return False
    names = result.findings.names
    is_renamed = any(names.get(int(label)) != name for label, name in mask["names"].items())
    is_recounted = result.model is not None and result.model.count != mask["count"]
    return mask["kind"] != result.findings.kind or is_renamed or is_recounted


def _notes(task: Task, run: JobRun, saved: Saved) -> dict[str, Any]:
    """What is kept beside an image's outputs, so that a later run can pass over it."""
    notes = {"asked": _asked_of(task), "outputs": task.job.outputs.names, "parts": saved.parts}
    shown_truth: Any = ()
    if task.truth:
        scores, shown_truth = _score(task, task.truth, run, saved)
        if "score_error" in scores:
            scores = {"score_error": _without_folders(scores["score_error"], task)}
        notes |= {"truth": task.truth.stamp, "scored": scores}
    previews = write_previews(saved.result, task.output, task.name, shown_truth)
    row = _row(saved.summary) | previews
    if run.edited_mask and _may_mean_otherwise(run.manifest.about, saved.result):
        row["notes"] = [*row["notes"], _OTHER_LABELS]
    if run.edited_mask and run.manifest.about.get("image") not in (None, run.image_stamp):
        row["notes"] = [*row["notes"], _OTHER_IMAGE]
    if run.edited_mask and task.job.marks:
        row["notes"] = [*row["notes"], MARKS_NOT_USED]
    return notes | {"row": row}


def _still_hold(notes: dict[str, Any], task: Task) -> bool:
    return (
        notes["asked"] == _asked_of(task)
        and set(task.job.outputs.names) <= set(notes["outputs"])
        and (not task.truth or notes.get("truth") == task.truth.stamp)
        and has_previews(task.output, task.name)
    )


def _segment(task: Task, allowance: Allowance | None) -> Done:
    run = JobRun(task.job, keeps_edits=True)
    job, task = run.job, replace(task, job=run.job)
    notes = run.manifest.finished(run.stamp)
    is_resumed = bool(notes) and _still_hold(notes, task)
    if not is_resumed:
        with _room(allowance, job.image, job.settings, job.outputs, bool(task.truth)):
            notes = _notes(task, run, run.run())
        run.manifest.annotate(notes)
    row = notes["row"] | {"resumed": is_resumed, "stem": job.stem}
    return Done(row | notes["scored"] if task.truth else row, notes["parts"], run.manifest.remaining)


def segment_one(task: Task, allowance: Allowance | None) -> Done | Failure:
    done = _failing_alone(task.job.image, partial(_segment, task, allowance))
    return done._replace(reason=_without_folders(done.reason, task)) if isinstance(done, Failure) else done


def _sample(task: Sampling, allowance: Allowance | None) -> list[Any]:
    with _room(allowance, task.image, task.settings):
        return sample_file(*task)


def sample_one(task: Sampling, allowance: Allowance | None) -> list[Any] | Failure:
    return _failing_alone(task.image, partial(_sample, task, allowance))
