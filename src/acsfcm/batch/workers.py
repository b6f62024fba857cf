"""Hand items to workers in small groups, and survive a worker's death."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

from acsfcm.batch.memory import Allowance

T = TypeVar("T")
Work = Callable[[T, Allowance | None], Any]

# Sending a small photo alone costs a tenth of segmenting it.
_LARGEST_GROUP = 8
_SECONDS_BETWEEN_CHECKS = 1.0


class Failure(NamedTuple):
    reason: str
    is_disk_full: bool = False


_DIED = Failure("the process working on it was killed or crashed; it may have run out of memory")


class Workers(Protocol):
    count: int
    """How many items can be worked on at once."""

    def submit(self, work: Work[T], items: list[T]) -> "Future[list[Any]]": ...

    def results(self, future: "Future[list[Any]]") -> list[Any] | None:
        """None if a worker's death took them."""

    def check(self) -> None:
        """Raise if there is no point in waiting."""


def results_of(workers: Workers, work: Work[T], items: Iterable[T], count: int) -> Iterator[tuple[int, Any]]:
    """Each item's position and result, as they come. An item that kills its worker gives a `Failure`."""
    waiting = enumerate(items)
    running: dict[Future[list[Any]], list[tuple[int, T]]] = {}
    suspects: deque[tuple[int, T]] = deque()
    is_on_trial = False

    def start(group: list[tuple[int, T]]) -> None:
        running[workers.submit(work, [item for _, item in group])] = group

    while count or running or suspects:
        # A death takes innocent items with it, so each is tried again with nothing else running.
        if not running and (is_on_trial := bool(suspects)):
            start([suspects.popleft()])
        while count and not suspects and not is_on_trial and len(running) < 2 * workers.count:
            size = min(max(count // (6 * workers.count), 1), _LARGEST_GROUP)
            start(list(islice(waiting, size)))
            count -= size
        for future in wait(running, _SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED).done:
            group, results = running.pop(future), workers.results(future)
            if results is None and not is_on_trial:
                suspects.extend(group)
            else:
                yield from zip((position for position, _ in group), results or [_DIED], strict=True)
        workers.check()
