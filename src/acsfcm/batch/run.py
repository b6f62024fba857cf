"""Run a batch from start to end."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from acsfcm.batch.finding import REPORT_FILES, Contents, Found, find_images, skipped_note
from acsfcm.batch.folder import MODEL, FolderModel, Ledger, Row, holding
from acsfcm.batch.outcome import BatchOutcome, BatchRequest
from acsfcm.batch.processes import Processes
from acsfcm.batch.report import write_report, write_table
from acsfcm.batch.shared import fit_shared
from acsfcm.batch.tasks import Done, Task, segment_one
from acsfcm.batch.thumbnail import has_previews
from acsfcm.batch.workers import Failure, Workers, results_of
from acsfcm.core import compiling
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import Part, load
from acsfcm.core.settings import Settings
from acsfcm.core.threads import usable_cores
from acsfcm.io.atomic import replacing
from acsfcm.io.manifest import OutputManifest, Writer, real_path, remaining_note
from acsfcm.io.masks.marks import mark_files
from acsfcm.jobs.honouring import Honouring
from acsfcm.jobs.inputs import InputsAmongOutputs, check_input_files, for_image, input_files, settings_stamp
from acsfcm.jobs.single import Job
from acsfcm.methods.corrections import Rename
from acsfcm.networks.backbone import BACKBONE, model_name
from acsfcm.networks.sam import ENCODER
from acsfcm.outputs.wording import dropped_line

if TYPE_CHECKING:
    from acsfcm.batch.scoring import Truths
    from acsfcm.jobs.many import Examples

TABLE, REPORT = "summary.csv", "report.html"


class Progress(Protocol):
    def track(self, title: str, items: Iterable[Any], count: int) -> Iterator[Any]: ...

    def warn(self, message: str) -> None: ...


def _absolute(request: BatchRequest) -> BatchRequest:
    """Workers on a cluster have working folders of their own."""
    paths: dict[str, Any] = {name: path.absolute() for name, path in request.settings.files().items()}
    return replace(
        request,
        folder=request.folder.absolute(),
        output=request.output.absolute(),
        outputs=replace(request.outputs, batch_folder=request.output.absolute()),
        truth=request.truth and request.truth.absolute(),
        settings=replace(request.settings, **paths),
    )


def _start_workers(request: BatchRequest, images: int, stack: ExitStack) -> tuple[Workers, int]:
    """The workers, and the threads that each image gets."""
    settings = request.settings
    if request.scheduler:
        from acsfcm.batch.cluster import Cluster

        inputs = [request.folder, *input_files(settings), *filter(None, [request.truth])]
        cluster = Cluster(request.scheduler, inputs, request.output)
        return stack.enter_context(closing(cluster)), settings.threads or 1
    cores = request.jobs or settings.threads or usable_cores()
    if settings.deep:  # fetched once, here, rather than by every worker
        BACKBONE.fetch(model_name(settings.deep_model))
    if settings.deep and (settings.points or settings.box):
        ENCODER.fetch(model_name(settings.deep_model))
    compiling.warm_up()
    processes = stack.enter_context(closing(Processes(min(cores, images))))
    return processes, (request.jobs and settings.threads) or cores // processes.count


def _settle_scores(truths: "Truths", outcome: BatchOutcome) -> None:
    """An image's scores can depend on how the whole set's labels are matched."""
    outcome.overall = truths.pooled(row["record"] for row in outcome.rows if "record" in row)
    for position, row in outcome.rows.items():
        if record := row.pop("record", None):
            outcome.rows.put(position, row | truths.final(record))


class _Batch:
    """The steps of one run. `request` has absolute paths; `shown_output` is the folder as it was given."""

    def __init__(self, asked: BatchRequest, progress: Progress) -> None:
        self.honouring = Honouring.of(asked.settings, asked.output)
        asked = replace(asked, settings=self.honouring.settings)
        self.request, self.shown_output, self.progress = _absolute(asked), asked.output, progress
        request = self.request
        check_input_files(asked.settings)
        self.truths: Truths | None = None
        self.examples: Examples | None = None
        self.inputs = input_files(request.settings)
        """The files that the run reads, apart from its images."""
        self.contents = self._find_contents(asked.folder)

    def _find_contents(self, shown_folder: Path) -> Contents:
        """Finds the truths and the examples too, which may lie among the images."""
        request, settings = self.request, self.request.settings
        not_images = [path for name, path in settings.files().items() if name != "examples"]
        not_images += [self.honouring.root] if self.honouring.has_marks else []
        if request.truth:
            from acsfcm.batch import scoring

            self.truths = scoring.Truths(request.truth, request.folder, request.has_one_model)
            not_images += self.truths.paths
        has_examples = settings.examples is not None and not self.honouring.teaches
        if has_examples:
            not_images += mark_files(settings.examples, request.folder)
        contents = find_images(shown_folder, request.output, request.outputs.names, not_images)
        self.all_names = [image.name for image in contents.images]
        self.marks, self.notes_on_marks = self.honouring.marks(request.folder, self.all_names)
        self.example_names = {
            name for name, marks in self.marks.items() if marks.kind == "classes" and marks.dabs
        }
        if only := request.only:
            contents.images = [
                own for own in contents.images if own.name == only or has_previews(request.output, own.name)
            ]
        names = [image.name for image in contents.images]
        if has_examples:
            from acsfcm.jobs import many

            self.examples = many.Examples(request.folder, names, settings)
            self.inputs += self.examples.files
            self.example_names = set(self.examples.marks)
        if self.truths:
            self.inputs += self.truths.files
            for problem in self.truths.pair(names, self.example_names):
                self.progress.warn(f"Not scored: {problem}")
        return contents

    def _tasks(self, settings: Settings) -> Iterator[Task]:
        request, images = self.request, self.contents.images
        sources = (request.folder / image.name for image in images)
        inputs = InputsAmongOutputs(chain(sources, self.inputs), request.output)
        for position, image in enumerate(images):
            folder = request.output / image.prefix
            job = Job(
                request.folder / image.name,
                folder,
                image.stem,
                for_image(settings, image.prefix, image.stem),
                request.outputs,
                request.overwrite,
                inputs.named_like(folder, image.stem),
                self.marks.get(image.name),
            )
            yield Task(image.name, job, request.output, self.truths.of(position) if self.truths else None)

    def _add(self, outcome: BatchOutcome, position: int, result: Done | Failure) -> None:
        image = self.contents.images[position]
        if isinstance(result, Failure):
            if result.is_disk_full:
                raise AcsfcmError("The disk is full. Make room, and run the same command to go on.")
            row: Row = {"name": image.name, "error": result.reason}
        else:
            row = {"name": image.name, "stem": image.stem} | result.row
            if self.example_names:
                row["is_example"] = image.name in self.example_names
            outcome.parts.put(position, result.parts)
            if self.request.outputs.is_for_training:
                outcome.dropped.update(result.parts.get("dropped"))
            outcome.remaining += [image.prefix + name for name in result.remaining]
        outcome.add(position, row)
        if problem := row.get("error") or row.get("score_error"):
            self.progress.warn(f"Error: {image.name}: {problem}")

    def _tell(self, outcome: BatchOutcome, notes: Iterable[str | None]) -> None:
        for note in filter(None, notes):
            outcome.notes.append(note)
            self.progress.warn(note)

    def _segment_all(self, model: FolderModel, outcome: BatchOutcome) -> None:
        request, images = self.request, self.contents.images
        with ExitStack() as stack:
            workers, threads = _start_workers(request, len(images), stack)

            def run_all(title: str, work: Callable[..., Any], items: Any, count: int = 0) -> Iterator[Any]:
                count = count or len(items)
                return self.progress.track(title, results_of(workers, work, items, count), count)

            settings = replace(request.settings, threads=threads)
            if request.shared:
                paths = [request.folder / image.name for image in images]
                self._tell(outcome, fit_shared(paths, settings, model, partial(run_all, "Sampling")))
            elif self.examples:
                self._tell(outcome, model.save(self.examples.learn()))
            elif self.honouring.teaches:
                self._tell(outcome, model.save(self.honouring.learn(request.folder, self.all_names)))
            if request.makes_model:
                settings = settings.applying(model.path)
            if request.outputs.is_for_training:
                renew, stamp = load("yolo:renew_set"), settings_stamp(settings)
                # A name that was taken back must leave the set's classes.
                steps = (step for marks in self.marks.values() for step in marks.steps)
                stamp += "".join(sorted({step.text for step in steps if isinstance(step, Rename)}))
                note = renew(request.folder, request.output, images, stamp, "yolo" in request.outputs)
                self._tell(outcome, [note])
            for position, result in run_all("Segmenting", segment_one, self._tasks(settings), len(images)):
                self._add(outcome, position, result)
        for position, (name, reason) in enumerate(self.contents.unreadable, start=len(images)):
            outcome.add(position, {"name": name, "error": reason})
            self.progress.warn(f"Error: {name}: {reason}")

    def _writers(self, outcome: BatchOutcome) -> dict[str, Writer]:
        table = partial(write_table, outcome.rows, bool(self.truths))
        writers: dict[str, Writer] = {TABLE: table, REPORT: partial(write_report, self.request, outcome)}
        for file in self.request.outputs.folder_files:
            parts = _Parts(self.contents.images, outcome.parts, file.name)
            writers[parts.file_name] = partial(file.gather, parts)
        return writers

    def run(self, outcome: BatchOutcome) -> None:
        request = self.request
        manifest = OutputManifest(
            self.shown_output, f"batch/{REPORT}", request.folder, request.overwrite, self.inputs
        )
        manifest.check([TABLE, REPORT, *(file.name for file in request.outputs.folder_files)])
        model = FolderModel(request.folder, request.output, request.overwrite)
        if request.makes_model:
            model.check("--shared" if request.shared else "--examples")
        self._tell(outcome, self.notes_on_marks)
        self._segment_all(model, outcome)
        if self.truths:
            _settle_scores(self.truths, outcome)
        outcome.files = manifest.write(self._writers(outcome), threads=1)
        # The report can then be moved with its own folder alone.
        with replacing(request.output / REPORT_FILES / TABLE) as copy:
            shutil.copyfile(request.output / TABLE, copy)
        outcome.remaining = sorted(outcome.remaining + manifest.remaining)
        if request.makes_model:
            outcome.files.append(self.shown_output / MODEL)
        elif model.is_there and real_path(model.path) not in map(real_path, self.inputs):
            outcome.remaining.insert(0, MODEL)
        self._tell(outcome, [dropped_line(outcome.dropped)])
        self._tell(outcome, [skipped_note(outcome.skipped), remaining_note(outcome.remaining)])


@dataclass(frozen=True)
class _Parts:
    """Each image's part of one file, read from the disk as often as it is wanted."""

    images: list[Found]
    ledger: Ledger
    file_name: str

    def __iter__(self) -> Iterator[Part]:
        for position, parts in self.ledger.items():
            image = self.images[position]
            yield Part(image.name, image.prefix, image.stem, parts[self.file_name])


@contextmanager
def run_batch(request: BatchRequest, progress: Progress) -> Iterator[BatchOutcome]:
    """Segment every image that is not done yet, and write the table and the report.

    The outcome's rows can be read until the block ends.
    """
    batch = _Batch(request, progress)
    contents = batch.contents
    count = len(contents.images) + len(contents.unreadable)
    with closing(Ledger(count)) as rows, closing(Ledger(count)) as parts:
        outcome = BatchOutcome(rows, parts, skipped=contents.skipped)
        with holding(request.output, {image.prefix for image in contents.images}):
            batch.run(outcome)
        yield outcome
