"""Side-by-side timing for the benchmark scripts."""

import os
import statistics
import subprocess
import sys
import time


def side_by_side(contenders, rounds=5, warm_up=True):
    """Median seconds of each named function. They take turns, after one untimed call each."""
    seconds = {name: [] for name in contenders}
    for turn in range(not warm_up, rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            if turn:
                seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


# A child's peak starts from its parent's, so a small go-between starts the command.
_GO_BETWEEN = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_python(*arguments):
    subprocess.run([sys.executable, *map(os.fspath, arguments)], check=True, capture_output=True)


def peak_megabytes(*arguments):
    """Peak resident memory of `python ARGUMENTS` (of its largest process), on Linux."""
    command = [sys.executable, "-c", _GO_BETWEEN, sys.executable, *map(os.fspath, arguments)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) * 1024 / 1e6


def print_table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
