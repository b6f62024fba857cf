"""Options and printing that every command shares."""

import json
from pathlib import Path
from typing import Any

import click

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
