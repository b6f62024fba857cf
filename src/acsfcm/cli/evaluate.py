"""`acsfcm evaluate`"""

from pathlib import Path
from typing import Any

import click

from acsfcm.cli.options import json_option, output_option, overwrite_option, print_json, progress_bar, warn
from acsfcm.core.text import printable

_EXAMPLES = """\b
Examples:
  acsfcm evaluate outputs truth                  two folders, paired by name
  acsfcm evaluate mask.png labels.json           one mask against labelme JSON
  acsfcm evaluate outputs coco.json -o scores    also write CSV and pictures
  acsfcm evaluate outputs truth --match none     the labels are classes already
  acsfcm evaluate outputs truth --instances      objects found, and their count
  acsfcm evaluate outputs ann ben                two people's truths
"""


@click.command(epilog=_EXAMPLES, short_help="Score masks against ground truth.")
@click.argument("predicted", type=click.Path(path_type=Path, readable=False))
@click.argument("truth", type=click.Path(path_type=Path, readable=False), nargs=-1, required=True)
@click.option(
    "--match",
    type=click.Choice(["one-to-one", "many-to-one", "none"]),
    default="one-to-one",
    show_default=True,
    help="How predicted labels become classes, for IoU, Dice and accuracy.",
)
@click.option(
    "--match-per",
    type=click.Choice(["image", "set"]),
    help="Match anew in each image, or once for the set, which is the default for masks from "
    "--shared, --model or --examples.",
)
@click.option(
    "--ignore",
    metavar="VALUE",
    multiple=True,
    help="A true value, range (0-6), colour or class name to leave out, or none; can be repeated. "
    "By default 255 is left out beside class numbers.",
)
@click.option(
    "--instances", is_flag=True, help="Score objects, not classes, and add object F1 and count error."
)
@click.option(
    "--labelmap",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="CVAT's labelmap.txt, or a list of class names. By default, one beside the truth.",
)
@click.option(
    "--class-field", metavar="NAME", help="The property of GeoJSON polygons that holds their class."
)
@click.option("--scale", type=int, metavar="N", help="Which segmentation of a .mat file to score, from 1.")
@click.option(
    "--threshold", type=float, help="Where to cut a soft mask or a matte, from 0 to 1.  [default: 0.5]"
)
@click.option("--as-stored", is_flag=True, help="Take every value for a label, whatever it looks like.")
@click.option(
    "--channel-axis",
    type=click.Choice(["auto", "none", 0, 2]),
    default="auto",
    help="For a TIFF or .npy with three or four planes: the axis of its colours, or none for a stack.",
)
@click.option("--boundaries/--no-boundaries", default=True, help="Score boundaries too, which takes longest.")
@click.option("--name", help="The image's name in a COCO file or folder, if PREDICTED is not named after it.")
@output_option(None, "Write CSV tables and a picture of each image's errors here.")
@overwrite_option
@json_option
def evaluate(
    predicted: Path,
    truth: tuple[Path, ...],
    ignore: tuple[str, ...],
    name: str | None,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Score masks, from acsfcm or any other tool, against ground truth.

    PREDICTED and TRUTH are files or folders: PNG or TIFF masks (palette, grey or colour-coded), mattes,
    cut-outs, NIfTI, .npy, BSDS .mat, labelme, COCO or GeoJSON.
    Give one TRUTH for each person who labelled the images.
    """
    from acsfcm.scores.files import EvaluationFiles
    from acsfcm.scores.job import EvaluationJob
    from acsfcm.scores.options import ScoringOptions
    from acsfcm.scores.terminal import print_evaluation, reading_lines

    job = EvaluationJob(predicted, truth, ScoringOptions(ignore=ignore or None, **options), name)
    outputs = EvaluationFiles(job, output, predicted, overwrite) if output else None
    evaluation = job.run(progress_bar("Scoring"))
    written = outputs.write(evaluation) if outputs else []
    if as_json:
        print_json(evaluation.to_json())
        warn("\n".join(reading_lines(evaluation)))
    else:
        print_evaluation(evaluation)
    if written:
        warn(printable(f"Wrote {len(written)} files to {output}."))
    if outputs and outputs.remaining_note:
        warn(printable(outputs.remaining_note))
    if evaluation.problems:
        warn("\n  ".join(["Not scored:", *map(printable, evaluation.problems)]))
        raise SystemExit(1)
