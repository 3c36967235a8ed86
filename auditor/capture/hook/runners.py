"""Telling the journal which test is running."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from .journal import Journal
from .kernels import forget_compiled_kernels


def follow_pytest(pytest: Any, journal: Journal) -> None:
    """Not through PYTEST_PLUGINS, which would break a pytest that is started with another PYTHONPATH."""
    outermost: Callable[[Any], Any] = pytest.hookimpl(hookwrapper=True, tryfirst=True)

    class Plugin:
        @outermost
        def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
            """Under --forked this is the parent, which outlives a test that crashes."""
            with _test(journal, _test_id(item)):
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
            with journal.running(collector.nodeid) if isinstance(collector, pytest.Module) else nullcontext():
                yield

        def pytest_runtest_logreport(self, report: Any) -> None:
            if journal.test and report.skipped and not hasattr(report, "wasxfail"):
                journal.note("skipped")

    initialise = pytest.PytestPluginManager.__init__

    @functools.wraps(initialise)
    def with_plugin(manager: Any, *arguments: Any, **options: Any) -> None:
        initialise(manager, *arguments, **options)
        journal.runner = "pytest"
        manager.register(Plugin(), "auditor-run")

    pytest.PytestPluginManager.__init__ = with_plugin


def follow_unittest(unittest: Any, journal: Journal) -> None:
    run = unittest.TestCase.run

    @functools.wraps(run)
    def run_as_test(case: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if journal.test:
            return run(case, *arguments, **options)
        with _test(journal, case.id().replace("__main__", journal.case, 1)):
            result = run(case, *arguments, **options)
            if any(test is case for test, _ in getattr(result, "skipped", [])[-1:]):
                journal.note("skipped")
            return result

    unittest.TestCase.run = run_as_test


@contextmanager
def _test(journal: Journal, name: str) -> Iterator[None]:
    forget_compiled_kernels()
    with journal.running(name):
        journal.note("test")
        yield


def _test_id(item: Any) -> str:
    """Without the group that xdist appends under --dist loadgroup."""
    test, name, _ = item.nodeid.rpartition(f"{item.name}@")
    return str(test + item.name if name else item.nodeid)
