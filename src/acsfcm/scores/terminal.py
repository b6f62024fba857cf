"""Print an evaluation as tables. Names go through `Text`, so rich never reads markup in them."""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from acsfcm.core.text import printable
from acsfcm.scores.evaluation import Evaluation, Scores

_COLUMNS = {
    "pri": "PRI",
    "vi": "VI",
    "covering": "Cover",
    "boundary_f": "Bdry F",
    "mean_iou": "mIoU",
    "dice": "mDice",
    "accuracy": "Acc",
    "ari": "ARI",
}
_OBJECT_COLUMNS = {"object_f1": "Object F1", "count_error": "Count error"}
_MOST_IMAGES, _MOST_CLASSES, _WIDEST_MATRIX = 200, 40, 6
_WIDEST_NAMES = 24


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 0, 0, 1)
    )
    table.add_column(Text(header[0]), overflow="fold")
    for title in header[1:]:
        table.add_column(Text(printable(title)), justify="right", overflow="fold", min_width=5)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _row(name: str, scores: Scores, keys: Iterable[str]) -> list[str]:
    return [name, *("-" if (value := getattr(scores, key)) is None else f"{value:.3f}" for key in keys)]


def _image_table(evaluation: Evaluation) -> Table:
    images = evaluation.images
    if len(images) > _MOST_IMAGES:
        images = sorted(images, key=lambda image: image.mean_iou)[:20]
    first = "Image" if images is evaluation.images else f"Lowest {len(images)} by mIoU"
    columns = _OBJECT_COLUMNS | _COLUMNS if evaluation.options.instances else _COLUMNS
    table = _table([first, *columns.values()], (_row(image.name, image, columns) for image in images))
    if len(images) > 1:
        table.add_row(*_row(f"Overall ({len(evaluation.images)})", evaluation, columns), style="bold")
    return table


def _class_table(evaluation: Evaluation) -> Table:
    classes, confusion = evaluation.classes, evaluation.confusion
    header = ["Class", "IoU", "Dice", "Pixels"]
    rows = [
        [score.name, f"{score.iou:.3f}", f"{score.dice:.3f}", f"{score.true_pixels:,}"] for score in classes
    ]
    if confusion is not None and len(classes) <= _WIDEST_MATRIX:
        names = [score.name for score in classes]
        is_wide = len("".join(names)) > _WIDEST_NAMES
        keys = ascii_uppercase[: len(names)] if is_wide else names
        header += [*(f"as {key}" for key in keys), "no class"]
        for key, row, pixels in zip(keys, rows, confusion, strict=True):
            row[0] = f"{key}: {row[0]}" if is_wide else row[0]
            row += [f"{share:.1%}" for share in pixels / max(pixels.sum(), 1)]
    return _table(header, rows)


def reading_lines(evaluation: Evaluation) -> list[str]:
    return [
        printable(f"{role.capitalize() + ':' if index == 0 else '':11}{note}")
        for role, notes in evaluation.reading.items()
        for index, note in enumerate(notes)
    ]


def print_evaluation(evaluation: Evaluation) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 400  # a file has no edge at which to fold a name

    def say(line: str) -> None:
        console.print(Text(printable(line)), soft_wrap=True)

    for line in reading_lines(evaluation):
        say(line)
    if 0 < len(evaluation.classes) <= _MOST_CLASSES:  # first, since the means include the background
        console.print("", _class_table(evaluation))
    console.print("", _image_table(evaluation), "")
    if (precision := evaluation.boundary_precision) is not None:
        say(f"Boundary precision {precision:.3f}, recall {evaluation.boundary_recall:.3f}.")
    if evaluation.options.instances:
        say(f"Objects: {evaluation.predicted_objects:,.0f} predicted, {evaluation.true_objects:,.0f} true.")
    if evaluation.ignored:
        say(f"Ignored: {evaluation.ignored:.2%} of the truth's pixels.")
    for line in evaluation.method:
        say(line)
