"""What an executor is, and the loop that keeps one busy."""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, Protocol

import msgspec

from auditor.io.storage import retry_through_outage
from auditor.io.watchdog import LostWorkError, watched


class Step(msgspec.Struct, eq=False):
    """A call that any worker can make. One that is not `is_watched` may go without progress for as long as it likes."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    is_watched: bool = True

    def call(self) -> Any:
        return self.function(*self.arguments)

    def run(self, trace_timeout: float, outage_timeout: float) -> Any:
        """On its worker. Raises `LostWorkError` if it hangs."""
        timeout = trace_timeout if self.is_watched else None
        return watched(lambda: retry_through_outage(outage_timeout, self.call), timeout)


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many steps can run at once."""

    @property
    def has_room(self) -> bool:
        """Whether it takes another step now."""

    def submit(self, step: Step) -> None: ...

    def completed(self) -> list[tuple[Step, Any]]:
        """Wait a while for steps to end. One that hung, or whose worker died, has a `LostWorkError` as its result."""

    def close(self) -> None: ...


# A generator that yields steps to run side by side, and is sent their results in the same order.
# If one of them was lost, the `yield` raises `LostWorkError` once the others have ended.
Chain = Generator[list[Step], list[Any], None]


def run_chains(executor: Executor, next_chain: Callable[[], Chain | None]) -> None:
    """Until no step is under way and there is no next chain. Chains that have begun go before new ones."""
    ready: deque[Step] = deque()
    owners: dict[Step, tuple[Chain, list[Step], dict[Step, Any]]] = {}

    def advance(chain: Chain, results: Any) -> None:
        lost = next((result for result in results or () if isinstance(result, LostWorkError)), None)
        try:
            steps = chain.throw(lost) if lost else chain.send(results)
        except StopIteration:
            return
        ready.extend(steps)
        owners.update(dict.fromkeys(steps, (chain, steps, {})))

    while True:
        while executor.has_room:
            if ready:
                executor.submit(ready.popleft())
            elif chain := next_chain():
                advance(chain, None)
            elif owners:
                break
            else:
                return
        for step, result in executor.completed():
            chain, steps, results = owners.pop(step)
            results[step] = result
            if len(results) == len(steps):
                advance(chain, [results[step] for step in steps])
