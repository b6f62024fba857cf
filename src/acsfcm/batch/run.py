"""Run a batch from start to end."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from acsfcm import compiling
from acsfcm.batch.finding import REPORT_FILES, Contents, Found, find_images
from acsfcm.batch.ledger import Ledger, Row
from acsfcm.batch.outcome import Outcome, Request
from acsfcm.batch.processes import Processes
from acsfcm.batch.shared import MODEL, SharedModel
from acsfcm.batch.table import write_table
from acsfcm.batch.tasks import Task, segment_one
from acsfcm.batch.workers import Failure, Workers, results_of
from acsfcm.errors import AcsfcmError
from acsfcm.features.backbone import require_extra
from acsfcm.io.atomic import PARTIAL_SUFFIX
from acsfcm.io.manifest import RECORD_FOLDER, OutputManifest
from acsfcm.jobs.saving import file_stamp, input_files, settings_stamp
from acsfcm.jobs.single import Job
from acsfcm.settings import Settings
from acsfcm.threads import usable_cores

if TYPE_CHECKING:
    from acsfcm.batch.scoring import Truths

TABLE, REPORT = "summary.csv", "report.html"


class Progress(Protocol):
    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]: ...

    def warn(self, message: str) -> None: ...


def _sweep(output: Path, images: Sequence[Found]) -> None:
    """Remove the hidden files that a killed process was writing."""
    for folder in {"", REPORT_FILES, *(image.parent for image in images)}:
        for place in (output / folder, output / folder / RECORD_FOLDER):
            with suppress(OSError), os.scandir(place) as entries:
                for entry in entries:
                    if entry.name.endswith(PARTIAL_SUFFIX):
                        Path(entry).unlink(missing_ok=True)


def _absolute(request: Request) -> Request:
    """Workers on a cluster have working folders of their own."""
    named = {name: getattr(request.settings, name) for name in ("mask", "model")}
    paths: dict[str, Any] = {name: Path(path).absolute() for name, path in named.items() if path is not None}
    return replace(
        request,
        folder=request.folder.absolute(),
        output=request.output.absolute(),
        truth=request.truth and request.truth.absolute(),
        settings=replace(request.settings, **paths),
    )


def _start_workers(request: Request, images: int, stack: ExitStack) -> tuple[Workers, int]:
    """The workers, and the threads that each image gets."""
    settings = request.settings
    if request.scheduler:
        from acsfcm.batch.cluster import Cluster

        inputs = [request.folder, *input_files(settings), *filter(None, [request.truth])]
        cluster = Cluster(request.scheduler, inputs, request.output)
        return stack.enter_context(closing(cluster)), settings.threads or 1
    cores = request.jobs or settings.threads or usable_cores()
    # Each process would load a vision model of its own, and that model already uses every thread.
    most = 1 if settings.deep and not request.jobs else min(cores, images)
    compiling.load(compiling.SEGMENTING + (compiling.EVALUATING if request.truth else ()))
    processes = stack.enter_context(closing(Processes(most)))
    return processes, (request.jobs and settings.threads) or cores // processes.count


def _tasks(
    request: Request, images: Sequence[Found], settings: Settings, truths: "Truths | None"
) -> Iterator[Task]:
    for position, image in enumerate(images):
        source, folder = request.folder / image.name, request.output / image.parent
        job = Job(source, folder, image.stem, settings, request.outputs, request.overwrite)
        yield Task(image.name, job, request.output, truths.of(position) if truths else None)


def _row(image: Found, result: Row | Failure) -> Row:
    if not isinstance(result, Failure):
        return {"name": image.name, "stem": image.stem} | result
    if result.is_disk_full:
        raise AcsfcmError("The disk is full. Make room, and run the same command to go on.")
    return {"name": image.name, "error": result.reason}


def _segment_all(
    request: Request,
    contents: Contents,
    truths: "Truths | None",
    model: SharedModel,
    outcome: Outcome,
    progress: Progress,
) -> None:
    images = contents.images
    with ExitStack() as stack:
        _sweep(request.output, images)
        stack.callback(_sweep, request.output, images)
        workers, threads = _start_workers(request, len(images), stack)

        def run_all(title: str, work: Callable[..., Any], items: Any, count: int = 0) -> Iterator[Any]:
            count = count or len(items)
            return progress.track(title, results_of(workers, work, items, count), count)

        settings = replace(request.settings, threads=threads)
        if request.shared:
            outcome.notes = model.fit(images, settings, partial(run_all, "Sampling"))
            settings = model.applied(settings)
        tasks = _tasks(request, images, settings, truths)
        for position, result in run_all("Segmenting", segment_one, tasks, len(images)):
            row = _row(images[position], result)
            outcome.add(position, row)
            if problem := row.get("error") or row.get("score_error"):
                progress.warn(f"Error: {row['name']}: {problem}")
    for position, (name, reason) in enumerate(contents.unreadable, start=len(images)):
        outcome.add(position, {"name": name, "error": reason})
        progress.warn(f"Error: {name}: {reason}")


@contextmanager
def run_batch(asked: Request, progress: Progress) -> Iterator[Outcome]:
    """Segment every image that is not done yet, and write the table and the report.

    The outcome's rows can be read until the block ends.
    """
    request, truths = _absolute(asked), None
    # A file that every image needs fails here, once.
    settings_stamp(asked.settings)
    for path in input_files(asked.settings):
        file_stamp(path)
    if asked.settings.deep and not asked.scheduler:
        require_extra()
    if request.truth:
        from acsfcm.batch.scoring import Truths

        truths = Truths(request.truth, request.folder)
    skipped = [*input_files(request.settings), *(truths.paths if truths else [])]
    contents = find_images(asked.folder, asked.output, request.outputs, skipped)
    manifest = OutputManifest(asked.output, f"batch/{REPORT}", request.folder, request.overwrite)
    manifest.check([TABLE, REPORT])
    model = SharedModel(request.folder, request.output, request.overwrite)
    if request.shared:
        model.check()
    for problem in truths.pair([image.name for image in contents.images]) if truths else []:
        progress.warn(f"Not scored: {problem}")

    with closing(Ledger(len(contents.images) + len(contents.unreadable))) as rows:
        outcome = Outcome(rows)
        _segment_all(request, contents, truths, model, outcome, progress)
        from acsfcm.batch.report import write_report

        if truths:
            outcome.overall = truths.pooled(row["record"] for row in rows if "record" in row)
        writers = {
            TABLE: partial(write_table, rows, bool(truths)),
            REPORT: partial(write_report, request, outcome),
        }
        outcome.files = manifest.write(writers, threads=1) + [asked.output / MODEL] * request.shared
        if not request.shared and outcome.kinds:
            model.remove_if_stale(request.settings)
        yield outcome
