"""`acsfcm batch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from acsfcm.cli.options import GroupedCommand, parse_options, print_json, segmentation_options, warn
from acsfcm.core.errors import UsageError
from acsfcm.core.text import counted, printable

if TYPE_CHECKING:
    from acsfcm.batch.outcome import BatchOutcome

_EXAMPLES = """\b
Examples:
  acsfcm batch slides -k 3                      3 classes, fitted to each image
  acsfcm batch field -k 2 --color ab --shared   the same 2 classes in all
  acsfcm batch field --examples marks           classes like the marked ones
  acsfcm batch photos --subject                 a cut-out of each
  acsfcm batch june --model may/model.json      the classes of an earlier run
  acsfcm batch slides -k 3 --truth labels       score each mask too
  acsfcm batch /data -k 5 -o /data-out --scheduler tcp://host:8786
"""
_PATH = click.Path(path_type=Path, readable=False)


def _lines(outcome: "BatchOutcome") -> list[str]:
    done = outcome.segmented + outcome.resumed
    parts = []
    if done:
        kinds = " and ".join(sorted(outcome.kinds)).replace("subject", "subject and background")
        parts.append(f"{counted(done, 'image')} segmented into {kinds}")
    if outcome.objects is not None:
        parts.append(counted(outcome.objects, "object"))
    for count, words in [
        (outcome.resumed, "of them done earlier"),
        (outcome.edited, "measured as edited"),
        (outcome.failed, "failed"),
        (len(outcome.skipped), "skipped"),
    ]:
        if count:
            parts.append(f"{count:,} {words}")
    written = ", ".join([str(outcome.files[0]), *(path.name for path in outcome.files[1:])])
    lines = [printable(f"{', '.join(parts)} -> {written}")]
    if overall := outcome.overall:
        others = (
            "accuracy {accuracy:.3f}, boundary F {boundary_f:.3f}, covering {covering:.3f}, PRI {pri:.3f}"
        )
        lines.append(printable(("Scored {count}: {headline}; " + others).format(**overall)))
    return lines


@click.command(
    cls=GroupedCommand, epilog=_EXAMPLES, short_help="Segment a folder, with a table and a report."
)
@click.argument("folder", type=_PATH)
@click.option("--shared", is_flag=True, help="Fit one set of classes to the whole folder; write model.json.")
@click.option("--truth", type=_PATH, metavar="DIR", help="Score each mask against this folder or COCO file.")
@click.option(
    "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Images at a time. The default is one a core."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must share the files.")
@click.option("--only", hidden=True)  # for the editor
@segmentation_options
def batch(
    folder: Path,
    shared: bool,
    truth: Path | None,
    jobs: int | None,
    scheduler: str | None,
    only: str | None,
    output: Path,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Segment every image in FOLDER and its sub-folders, and write summary.csv and report.html.

    The same command resumes a run that was stopped, and does only new and changed images again.
    """
    settings, outputs = parse_options(**options, classes_for="--shared" if shared else None)
    if shared and settings.model is not None:
        raise UsageError("--shared fits new classes and --model applies saved ones: choose one.")
    if shared and settings.examples is not None:
        raise UsageError("--examples already gives every image the same classes: leave out --shared.")
    if scheduler == "":
        raise UsageError("--scheduler needs an address, such as tcp://host:8786.")
    if scheduler and jobs:
        raise UsageError("--jobs has no effect with --scheduler: the cluster's workers set the pace.")
    try:
        from acsfcm.batch.outcome import BatchRequest
        from acsfcm.batch.progress import standard_error
        from acsfcm.batch.run import run_batch

        request = BatchRequest(
            folder, output, settings, outputs, overwrite, shared, truth, jobs, scheduler, only
        )
        progress = click.get_current_context().obj or standard_error()  # the editor passes its own
        with run_batch(request, progress) as outcome:
            for note in [*outcome.image_notes(), *(outcome.overall or {}).get("method", [])]:
                progress.warn(note)
            if as_json:
                print_json(outcome.to_json())
            else:
                click.echo("\n".join(_lines(outcome)))
    except KeyboardInterrupt:
        warn("\nStopped. Run the same command to go on.")
        raise SystemExit(130) from None
    if outcome.failed or outcome.unscored:
        raise SystemExit(1)
