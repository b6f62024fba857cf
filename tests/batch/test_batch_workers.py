import os
import time
from contextlib import closing

from acsfcm.batch import processes
from acsfcm.batch.workers import Failure, results_of

GIGABYTE = 1 << 30


def double_or_die(number, allowance):
    if number in (7, 31):
        os._exit(9)
    return 2 * number


def bytes_held_meanwhile(size, allowance):
    with allowance.holding(size):
        time.sleep(0.02)
        return allowance.used.value


def run(work, items, jobs):
    with closing(processes.Processes(jobs)) as workers:
        return [result for _, result in sorted(results_of(workers, work, items, len(items)))]


def test_a_dying_worker_fails_only_its_own_item():
    results = run(double_or_die, range(60), jobs=2)
    assert [number for number, result in enumerate(results) if result != 2 * number] == [7, 31]
    assert isinstance(results[7], Failure)


def test_many_workers_stay_within_memory_and_a_giant_runs_alone(monkeypatch):
    monkeypatch.setattr(processes, "free_memory", lambda: 4 * GIGABYTE)
    held = run(bytes_held_meanwhile, [5 * GIGABYTE] + [GIGABYTE] * 12, jobs=6)
    assert held[0] == 5 * GIGABYTE
    assert max(held[1:]) <= 2 * GIGABYTE


def test_items_are_drawn_only_as_workers_need_them():
    items = iter(range(100, 10_000))
    with closing(processes.Processes(2)) as workers:
        next(results_of(workers, double_or_die, items, 9_900))
    assert next(items) < 200
