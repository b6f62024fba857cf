"""What every command shares: printing, and the segmentation options as flags, from their one definition."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from acsfcm.core.finish import FORMATS, Finish
from acsfcm.core.output_table import OUTPUTS, Selection, listed_outputs, select_outputs
from acsfcm.core.settings import OPTIONS, Option, Settings

_USUAL = (
    *("regions", "classes", "examples", "bands", "subject", "points", "box", "objects"),
    *("output", "save", "background", "shared", "truth"),
)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)


def output_option(default: str | None = "outputs", help: str = "Folder to write to.") -> Any:
    return click.option(
        "-o",
        "--output",
        type=click.Path(path_type=Path),
        metavar="DIR",
        default=default,
        show_default=True,
        help=help,
    )


overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Also replace files that acsfcm did not write, or that were changed since.",
)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def warn(message: str) -> None:
    click.echo(message, err=True)


def progress_bar(title: str) -> Callable[[Any], Any]:
    """Wraps a list, to show on a terminal how far it has been gone through."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return partial(track, description=title, console=console, transient=True) if console.is_terminal else iter


class _Value(click.ParamType):
    """Turns text into a number where it is one. `Settings` does the checking."""

    name = "value"

    def __init__(self, option: Option) -> None:
        self._option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self._option.type is str or self._option.parse:
            return value
        with suppress(ValueError):
            if self._option.type:
                return self._option.type(value)
        return value.lower()


def flag_for(name: str) -> Any:
    """The decorator that gives a command one of the options."""
    option = OPTIONS[name]
    spellings = [option.short] if option.short else []
    if len(name) > 1:
        spellings.append(option.long or "--" + name.replace("_", "-"))
    if option.type is bool:
        switch = "--deep/--no-deep" if name == "deep" else spellings[0]
        return click.option(switch, name, is_flag=True, default=None, help=option.help)
    metavar = option.metavar or {int: "N", float: "X"}.get(option.type)
    return click.option(
        *spellings,
        name,
        type=_Value(option),
        multiple=option.is_repeatable,
        metavar="|".join(filter(None, [metavar, *option.words])),
        help=f"{option.help} Repeatable." if option.is_repeatable else option.help,
    )


class GroupedCommand(click.Command):
    """Lists its options under the questions that they answer: all of them, or for `-h` the usual ones."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {option.group: [] for option in OPTIONS.values()}
        is_brief = ctx.meta.get("is_help_brief")
        for parameter in self.get_params(ctx):
            if is_brief and parameter.name not in _USUAL:
                continue
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                option = OPTIONS.get(parameter.name or "")
                groups.setdefault(option.group if option else "Running and saving", []).append(record)
        for title, records in filter(itemgetter(1), groups.items()):
            formatter.write_paragraph()
            formatter.write(f"{title}\n")
            with formatter.indentation():
                formatter.write_dl(records)
        if is_brief:
            formatter.write_paragraph()
            formatter.write_text("These are the usual options. --help lists them all.")


_save_options = (
    click.option(
        "--save",
        metavar="LIST",
        help=f"Outputs to write, from: {', '.join(OUTPUTS)}. "
        "The default is mask,overlay,summary, and cutout for the subject.",
    ),
    click.option(
        "--background",
        metavar="COLOR|blur|FILE",
        help="Behind the cut-out: a colour such as white or #1e90ff, its background blurred, or a picture.",
    ),
    click.option("--crop", is_flag=True, help="Trim the cut-out to the subject."),
    click.option("--margin", metavar="N%", help="Trim the cut-out, and leave this much space around it."),
    click.option(
        "--canvas", metavar="WxH", help="Fit and centre the subject in this size, such as 1000x1000."
    ),
    click.option("--format", metavar="|".join(FORMATS), help="The cut-out's file format."),
)


def segmentation_options(command: Callable[..., None]) -> Callable[..., None]:
    flags = map(flag_for, OPTIONS)
    for decorate in reversed([output_option(), *flags, *_save_options, overwrite_option, json_option]):
        command = decorate(command)
    return command


def parse_options(
    save: str | None, classes_for: str | None = None, **options: Any
) -> tuple[Settings, Selection]:
    """`classes_for` names an option of the command that asks for classes."""
    finishing = {name: options.pop(name) for name in Finish._fields}
    settings = Settings(**options)
    if save is not None and "model" in listed_outputs(save):
        classes_for = classes_for or "--save model"
    if classes_for:
        settings = settings.for_classes(classes_for)
    return settings, select_outputs(save, settings, **finishing)
