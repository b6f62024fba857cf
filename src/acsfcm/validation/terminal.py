"""Print a report as tables that fit 80 columns."""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from acsfcm.validation.comparison import SIGNIFICANCE
from acsfcm.validation.report import Report, Row

_STYLES = {"holds": "green", "holds in part": "yellow", "fails": "red"}
_SIGNS = {"better": "+", "level": "=", "worse": "-", None: ""}


def _table(*columns: Column | str, box: box.Box = box.SIMPLE_HEAD) -> Table:
    return Table(*columns, box=box, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))


def _summary_table(
    rows: list[Row], key: str, titles: Sequence[str], cells: Callable[[Row], list[str]]
) -> Table:
    numbers = (Column(title, justify="right", overflow="fold") for title in titles)
    table = _table(key.capitalize(), "Method", *numbers, box=box.HORIZONTALS)
    for name, group in groupby(rows, itemgetter(key)):
        for index, row in enumerate(group):
            table.add_row("" if index else name, row["method"], *cells(row))
        table.add_section()
    return table


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 1e-2 else f"{value:.5g}"


def _function_cells(row: Row) -> list[str]:
    return [
        f"{row['evaluations']:.0f}",
        *(_number(row[key]) for key in ("mean", "best", "std")),
        f"{row['rival']} {_SIGNS[row['against_rival']]}" if row["rival"] else "",
        _SIGNS[row["against_de"]],
    ]


def _uci_cells(row: Row) -> list[str]:
    return [
        f"{row['objective']:.4f} ± {row['objective_std']:.4f}",
        *(f"{100 * row[key]:.1f} ± {100 * row[key + '_std']:4.1f}" for key in ("accuracy", "purity")),
        f"{row['distinct_centres']:.1f} of {row['clusters']}",
    ]


def print_report(report: Report) -> None:
    console = Console(highlight=False, markup=False)
    if report.experiment == "functions":
        title = "Test functions"
        titles = ["Evals", "Mean", "Best", "Std", "Test", "DE"]
        summary = _summary_table(report.summary, "case", titles, _function_cells)
        key = f"Lower is better. Rank-sum tests at p < {SIGNIFICANCE}: + better, = level, - worse."
    else:
        title = "UCI data sets"
        titles = ["J", "Accuracy %", "Purity %", "Centres"]
        summary = _summary_table(report.summary, "dataset", titles, _uci_cells)
        key = "Mean ± standard deviation. Centres: how many stay distinct, on average."
    verdicts = _table("The paper claims", "Measured", Column("Verdict", no_wrap=True))
    for claim, measured, verdict in report.claims:
        verdicts.add_row(claim, measured, Text(verdict, _STYLES[verdict]))
    console.print(f"{title}: {report.runs} runs, seed {report.seed}", style="bold")
    console.print(report.protocol, "", summary, "", key, "", verdicts, "", *report.findings, "", sep="\n")
