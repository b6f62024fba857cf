"""`acsfcm validate`"""

from pathlib import Path

import click

from acsfcm.cli.options import json_option, output_option, overwrite_option, print_json, progress_bar, warn

_EXAMPLES = """\b
Examples:
  acsfcm validate all                     both experiments, as in the paper
  acsfcm validate uci -o validation       Iris, Wine, Car and Zoo
  acsfcm validate functions --runs 10     a quicker look at the searches
  acsfcm validate all --json > run.json   the figures and verdicts as JSON
"""


@click.command(epilog=_EXAMPLES, short_help="Rerun the paper's experiments and judge its claims.")
@click.argument("experiment", type=click.Choice(["functions", "uci", "all"]))
@click.option("--runs", default=50, show_default=True, metavar="N", help="Runs of each method, 5 to 1000.")
@click.option("--seed", default=0, show_default=True, metavar="N", help="Seed of the runs.")
@output_option(help="Folder for the CSV tables and the plots.")
@overwrite_option
@json_option
def validate(experiment: str, runs: int, seed: int, output: Path, overwrite: bool, as_json: bool) -> None:
    """Rerun the paper's experiments, and set each of its claims beside the result.

    `functions` compares the searches on five test functions, and `uci` clusters four UCI data sets.
    Both work offline. A claim that fails is a finding, not an error: the exit status stays 0.
    """
    from acsfcm.validation.files import ExperimentFiles
    from acsfcm.validation.report import run_experiment
    from acsfcm.validation.terminal import print_report

    names = ("functions", "uci") if experiment == "all" else (experiment,)
    outputs = {name: ExperimentFiles(name, output, overwrite) for name in names}
    document, written = {}, []
    for name in names:
        report = run_experiment(name, runs, seed, progress_bar(f"Running {name}"))
        document[name] = report.to_json()
        if not as_json:
            print_report(report)
        written += outputs[name].write(report)
    if as_json:
        print_json(document)
    warn(f"Wrote {len(written)} files to {click.format_filename(output)}.")
