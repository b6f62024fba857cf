"""Write an experiment's tables and figures. Figures are drawn without pyplot and its global state."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from acsfcm.io.atomic import write_csv
from acsfcm.io.manifest import OutputManifest
from acsfcm.validation.functions import ITERATIONS, NESTS, SCHEMES, FunctionResult
from acsfcm.validation.report import Report, Row
from acsfcm.validation.uci import OBJECTIVE_RESOLUTION, UciResult

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_ORANGE, _BLUE, _GREEN, _GREY = "#E69F00", "#0072B2", "#009E73", "#555555"
_COLOURS = {
    **dict.fromkeys(("CS", "CSFCM"), _ORANGE),
    **dict.fromkeys(("ACS", "ACSFCM"), _BLUE),
    **dict.fromkeys(("DE", "FCM"), _GREY),
    "guided": _GREEN,
    "PSOFCM": "#CC79A7",
    "adaptive": "#D55E00",
}
_CURVE_POINTS = 200

Output = Callable[[Report, Path], None]


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=100, layout="constrained")


def schedules() -> Figure:
    figure, iterations = _figure(9, 3.6), np.arange(ITERATIONS + 1)
    alpha, abandonment = figure.subplots(1, 2)
    for name, scheme in SCHEMES.items():
        style = {"label": name, "color": _COLOURS[name]}
        if scheme.is_guided:  # its Pa lies on that of ACS
            style |= {"marker": ".", "linestyle": "none"}
        alpha.plot(iterations, [scheme.alpha(t / ITERATIONS) for t in iterations], **style)
        abandonment.plot(iterations, [scheme.abandonment(t / ITERATIONS) for t in iterations], **style)
    alpha.set(title="Step size α", xlabel="Iteration", yscale="log")
    abandonment.set(title="Chance of abandonment Pa", xlabel="Iteration", ylim=(0, 0.8))
    abandonment.legend()
    return figure


def _draw_convergence(axes: Axes, result: FunctionResult) -> None:
    for method, runs in result.runs.items():
        counts = np.linspace(NESTS, min(result.evaluations(method)), _CURVE_POINTS).astype(int)
        curve = np.median([run.trace[counts - 1] for run in runs], axis=0)
        axes.plot(counts, curve, label=method, color=_COLOURS[method])
    if axes.dataLim.ymin >= 0 and axes.dataLim.ymax > 100 * axes.dataLim.ymin:
        axes.set_yscale("log")
        axes.set_ylim(bottom=max(axes.dataLim.ymin, 1e-10) / 2)
        axes.minorticks_off()
    axes.set_title(result.case.name)


def convergence(results: Sequence[FunctionResult]) -> Figure:
    """A column for each function, and a row for each number of dimensions."""
    columns = list(dict.fromkeys(result.case.function for result in results))
    rows = sorted({result.case.dimensions for result in results})
    figure = _figure(3 * len(columns), 2.6 * len(rows) + 0.6)
    grid = figure.add_gridspec(len(rows), len(columns))
    for result in results:
        axes = figure.add_subplot(
            grid[rows.index(result.case.dimensions), columns.index(result.case.function)]
        )
        _draw_convergence(axes, result)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.12, 0.4), fontsize="large"
    )
    figure.supxlabel("Evaluations")
    figure.supylabel("Best value so far, median of the runs")
    return figure


def per_run(results: Sequence[UciResult], score: str) -> Figure:
    """A panel for each table and method, since methods that agree would hide each other."""
    is_accuracy = score == "accuracy"
    methods = [method for method in results[0].runs if is_accuracy or method != "adaptive"]
    figure = _figure(2.2 * len(methods) + 1, 2 * len(results) + 0.6)
    grid = figure.subplots(len(results), len(methods), sharex=True, sharey="row", squeeze=False)
    for row, result in zip(grid, results, strict=True):
        for axes, method in zip(row, methods, strict=True):
            values = result.values(method, score) * (100 if is_accuracy else 1)
            axes.plot(np.arange(1, len(values) + 1), values, ".", color=_COLOURS[method])
            axes.set_title(f"{method}: {values.mean():{'.1f' if is_accuracy else '.3f'}}", fontsize="medium")
        # Without a least range, the axis would blow rounding noise up to fill the panel.
        low, high = min(axes.dataLim.ymin for axes in row), max(axes.dataLim.ymax for axes in row)
        least = 2 if is_accuracy else 100 * OBJECTIVE_RESOLUTION * high
        middle, half = (low + high) / 2, max(0.55 * (high - low), least)
        row[0].set_ylim(middle - half, middle + half)
        row[0].ticklabel_format(useOffset=False)
        row[0].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        row[0].set_ylabel(result.name + " (centres collapse)" * result.has_collapsed("ACSFCM"))
    figure.suptitle(f"{'Accuracy (%)' if is_accuracy else 'Objective J'} of each run, with the mean")
    figure.supxlabel("Run")
    return figure


def _csv(rows_of: Callable[[Report], list[Row]]) -> Output:
    def write(report: Report, path: Path) -> None:
        rows = rows_of(report)
        write_csv(path, list(rows[0]), [list(row.values()) for row in rows])

    return write


def _png(draw: Callable[[Report], Figure]) -> Output:
    return lambda report, path: draw(report).savefig(path, format="png")


_TABLES = {
    "summary.csv": _csv(lambda report: report.summary),
    "runs.csv": _csv(lambda report: report.each_run),
    "claims.csv": _csv(lambda report: report.to_json()["claims"]),
}
_PLOTS = {
    "functions": {
        "schedules.png": _png(lambda _: schedules()),
        "convergence.png": _png(lambda report: convergence(report.results)),
    },
    "uci": {
        "accuracy.png": _png(lambda report: per_run(report.results, "accuracy")),
        "objective.png": _png(lambda report: per_run(report.results, "objective")),
    },
}


class ExperimentFiles:
    """One experiment's files. Make it before the work: it refuses a name taken by the user's file."""

    def __init__(self, experiment: str, folder: Path, overwrite: bool = False) -> None:
        self._outputs = {
            f"validation_{experiment}_{name}": output
            for name, output in (_TABLES | _PLOTS[experiment]).items()
        }
        self._files = OutputManifest(folder, f"validate/{experiment}", "acsfcm validate", overwrite)
        self._files.check(self._outputs)

    def write(self, report: Report) -> list[Path]:
        writers = {name: partial(output, report) for name, output in self._outputs.items()}
        return self._files.write(writers, threads=1)  # matplotlib is not thread-safe
