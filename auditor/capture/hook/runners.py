"""Telling the journal which test is running, and how it ends."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from .journal import Journal

# The lists of unittest's result, each with the outcome of a test that lengthens it.
_RESULT_LISTS = {
    "errors": "failed",
    "failures": "failed",
    "unexpectedSuccesses": "failed",
    "expectedFailures": "xfailed",
    "skipped": "skipped",
}


def follow_pytest(config: Any, journal: Journal) -> None:
    """`config` is `_pytest.config`, where the `pytest` command starts without importing `pytest`.

    PYTEST_PLUGINS would break a pytest that is started with another PYTHONPATH.
    """
    outermost: Callable[[Any], Any] = config.hookimpl(hookwrapper=True, tryfirst=True)

    class Plugin:
        @outermost
        def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
            """Under --forked this is the parent, which outlives a test that crashes."""
            with journal.running(_test_id(item), is_test=True):
                yield

        @outermost
        def pytest_runtest_call(self) -> Iterator[None]:
            yield
            journal.claim()  # before a fixture undoes the test's choice of output folder

        @outermost
        def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Iterator[None]:
            """Which test is the first to ask for a shared fixture depends on their order."""
            parameter = f"[{request.param_index}]" if hasattr(request, "param") else ""
            name = f"{request.node.nodeid}::{fixturedef.argname}{parameter}".lstrip(":")
            with nullcontext() if request.scope == "function" else journal.running(name):
                yield

        @outermost
        def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
            from pytest import Module

            with journal.running(collector.nodeid) if isinstance(collector, Module) else nullcontext():
                yield

        def pytest_runtest_logreport(self, report: Any) -> None:
            if journal.test and (report.when == "call" or not report.passed):
                is_expected = report.skipped and hasattr(report, "wasxfail")
                journal.note("outcome", "xfailed" if is_expected else report.outcome)

    initialise = config.PytestPluginManager.__init__

    @functools.wraps(initialise)
    def with_plugin(manager: Any, *arguments: Any, **options: Any) -> None:
        initialise(manager, *arguments, **options)
        journal.runner = "pytest"
        manager.register(Plugin(), "auditor-run")

    config.PytestPluginManager.__init__ = with_plugin


def follow_unittest(unittest: Any, journal: Journal) -> None:
    run = unittest.TestCase.run

    @functools.wraps(run)
    def run_as_test(case: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if journal.test:
            return run(case, *arguments, **options)
        with journal.running(case.id().replace("__main__", journal.case, 1), is_test=True):
            before = _tally(next(iter((*arguments, *options.values())), None))
            result = run(case, *arguments, **options)
            grown = (_RESULT_LISTS[name] for name, length in _tally(result).items() if length > before[name])
            journal.note("outcome", next(grown, "passed"))
            return result

    unittest.TestCase.run = run_as_test


def _tally(result: Any) -> dict[str, int]:
    return {name: len(getattr(result, name, ())) for name in _RESULT_LISTS}


def _test_id(item: Any) -> str:
    """Without the group that xdist appends under --dist loadgroup."""
    test, name, _ = item.nodeid.rpartition(f"{item.name}@")
    return str(test + item.name if name else item.nodeid)
