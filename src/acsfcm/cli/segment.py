"""`acsfcm segment`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from acsfcm.cli.options import GroupedCommand, parse_options, print_json, segmentation_options, warn
from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.settings import Settings
from acsfcm.core.text import printable, some_of
from acsfcm.outputs.wording import finding_of, measurements_of

if TYPE_CHECKING:
    from acsfcm.jobs.marks import Marks
    from acsfcm.jobs.single import Job

_EXAMPLES = """\b
Examples:
  acsfcm segment photo.jpg                      its parts: sky, wall, dog
  acsfcm segment photo.jpg -r 12                exactly 12 connected regions
  acsfcm segment dog.jpg --subject              the dog, cut out
  acsfcm segment photo.jpg -k 5                 5 classes of colour
  acsfcm segment field.jpg --examples marks.png classes like the marked ones
  acsfcm segment cells.tif --objects 2          count the bright objects
  acsfcm segment scan.tif -k 3 --smooth auto    classes in a noisy picture
  acsfcm segment *.png --save mask,panel -o out
"""


def _taught(images: tuple[Path, ...], settings: Settings) -> tuple[Settings, list[Path]]:
    """The settings that apply `--examples` to each image, and the files of the marks."""
    from acsfcm.jobs.inputs import should_stream
    from acsfcm.jobs.many import Examples

    examples = Examples.among(images, settings)
    if len(images) == 1 and not should_stream(images[0], settings):
        return settings, examples.files  # its job learns, and so reads and analyses it only once
    fitted = examples.learn()
    for note in fitted.notes:
        warn(printable(note))
    return settings.applying(fitted.model), examples.files


def _honoured(
    images: tuple[Path, ...], settings: Settings, output: Path
) -> tuple[Settings, dict[Path, "Marks"]]:
    """The settings with any classes that the editor taught, and its marks on these images."""
    from acsfcm.io.manifest import real_path
    from acsfcm.jobs.honouring import Honouring

    honouring, paths = Honouring.of(settings, output), {real_path(image): image for image in images}
    if not honouring.has_marks:
        return settings, {}
    source = Path(os.path.commonpath(list(paths)))
    top = source.parent if source in paths else source
    by_name = {path.relative_to(top).as_posix(): image for path, image in paths.items()}
    settings, names = honouring.settings, list(by_name)
    marked, notes = honouring.marks(source, names)
    for note in notes:
        warn(printable(note))
    if honouring.teaches:
        settings = settings.applying(honouring.learn(source, names).model)
    return settings, {by_name[name]: marks for name, marks in marked.items()}


def _lines(job: "Job", summary: dict[str, Any]) -> list[str]:
    first, *others = summary["outputs"]
    written = some_of([first, *(str(Path(path).relative_to(job.folder)) for path in others)])
    return [
        f"{job.image}: {finding_of(summary)} -> {written}",
        *(f"  {line}" for line in measurements_of(summary)),
    ]


@click.command(cls=GroupedCommand, epilog=_EXAMPLES)
@click.argument(
    "images", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="IMAGE..."
)
@segmentation_options
def segment(images: tuple[Path, ...], output: Path, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Cut images into regions, group their pixels into classes, or cut out their subject."""
    settings, outputs = parse_options(**options)
    from acsfcm.io.manifest import check_folder, remaining_note
    from acsfcm.jobs.inputs import MARKS
    from acsfcm.jobs.single import plan_jobs, run_job

    check_folder(output)
    has_marks = (output / MARKS).is_dir() or settings.files()  # most runs need not load what reads them
    settings, marked = _honoured(images, settings, output) if has_marks else (settings, {})
    settings, marks = (settings, []) if settings.examples is None else _taught(images, settings)
    jobs, reports = plan_jobs(images, output, settings, outputs, overwrite, marks), []
    for job in jobs:
        image = job.image
        try:
            summary = run_job(replace(job, marks=marked.get(image)))
        except AcsfcmError as error:
            if isinstance(error, UsageError) and len(jobs) == 1:
                raise
            warn(printable(f"Error: {error}"))
            reports.append({"image": image.name, "error": str(error)})
            continue
        reports.append(summary)
        for note in filter(None, [*summary["notes"], remaining_note(summary["remaining"])]):
            warn(printable(f"{image}: {note}"))
        if not as_json:
            click.echo("\n".join(map(printable, _lines(job, summary))))
    if as_json:
        print_json({"images": reports})
    if any("error" in report for report in reports):
        raise SystemExit(1)
