"""`acsfcm segment`."""

from pathlib import Path
from typing import Any

import click

from acsfcm.cli.common import print_json, warn
from acsfcm.cli.options import parse_options, segmentation_options
from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.text import printable

_EXAMPLES = """\b
Examples:
  acsfcm segment photo.jpg                      its parts: sky, wall, dog
  acsfcm segment photo.jpg -r 12                exactly 12 connected regions
  acsfcm segment photo.jpg -k 5                 5 classes of colour
  acsfcm segment field.jpg -k 2 --color ab      plant or soil, in sun or shade
  acsfcm segment scan.tif -k 3 --smooth auto    classes in a noisy picture
  acsfcm segment *.png --save mask,panel -o out
"""


def _line(image: Path, summary: dict[str, Any]) -> str:
    kind = (
        summary["kind"]
        if summary["count"] != 1
        else {"classes": "class", "regions": "region"}[summary["kind"]]
    )
    paths = summary["outputs"]
    written = ", ".join([paths[0], *(Path(path).name for path in paths[1:4])])
    more = f" and {len(paths) - 4} more" if len(paths) > 4 else ""
    return printable(f"{image}: {summary['count']} {kind} -> {written}{more}")


@click.command(epilog=_EXAMPLES)
@click.argument(
    "images", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="IMAGE..."
)
@segmentation_options
def segment(
    images: tuple[Path, ...], output: Path, save: str, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Cut images into regions, or group their pixels into classes."""
    settings, outputs = parse_options(options, save)
    from acsfcm.jobs.naming import output_stems
    from acsfcm.jobs.single import Job, run_job

    distinct = list({image.resolve(): image for image in images}.values())
    reports = []
    for image, stem in zip(distinct, output_stems(distinct), strict=True):
        try:
            summary = run_job(Job(image, output, stem, settings, outputs, overwrite))
        except AcsfcmError as error:
            if isinstance(error, UsageError) and len(distinct) == 1:
                raise
            warn(printable(f"Error: {error}"))
            reports.append({"image": image.name, "error": str(error)})
            continue
        reports.append(summary)
        for note in summary["notes"]:
            warn(printable(f"{image}: {note}"))
        if not as_json:
            click.echo(_line(image, summary))
    if as_json:
        print_json({"images": reports})
    if any("error" in report for report in reports):
        raise SystemExit(1)
