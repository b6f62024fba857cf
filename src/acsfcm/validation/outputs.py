"""Write an experiment's tables and plots."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from acsfcm.io.manifest import OutputManifest
from acsfcm.io.spreadsheet import write_csv
from acsfcm.validation import plots
from acsfcm.validation.report import Report, Row

Output = Callable[[Report, Path], None]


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
        "schedules.png": _png(lambda _: plots.schedules()),
        "convergence.png": _png(lambda report: plots.convergence(report.results)),
    },
    "uci": {
        "accuracy.png": _png(lambda report: plots.per_run(report.results, "accuracy")),
        "objective.png": _png(lambda report: plots.per_run(report.results, "objective")),
    },
}


class Outputs:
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
