"""The `auditor` command. It heeds signals and tunes the process before it imports any library."""

import contextlib
import os
import signal
import sys
import threading
import time

from auditor import api

_INTERRUPTED = 130
# `timeout` and job schedulers signal the process and then its group. So close together, they are one stop.
_SAME_STOP_SECONDS = 1.0


def _dispatch(words: list[str]) -> None:
    """`check` with no option has nothing to parse. Parsing loads pydantic, which would be a tenth of its time."""
    import typer

    from auditor.jobs.check import check

    if len(words) < 2 or words[0] != "check" or any(word.startswith("-") for word in words):
        from auditor.jobs.app import app

        app(prog_name="auditor")
    try:
        check(words[1:])
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _exit_code() -> int:
    """Exit 1 means violations, so no failure may end with it."""
    stops: list[float] = []
    try:
        _heed_stops(stops)
        api.tune_process()
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        _dispatch(sys.argv[1:])
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            # typer ends with 1 if it cannot print its help.
            return 2 if isinstance(ending.__context__, OSError) else int(ending.code or 0)
    except BaseException as error:
        if not stops:  # a library that is stopped while it loads raises an error of its own
            api.log(api.failure_text(error))
            return 2
    is_scan = sys.argv[1:2] == ["scan"]
    api.log("Stopped. A scan goes on from its finished shards if you run it again." if is_scan else "Stopped.")
    return _INTERRUPTED


def _heed_stops(stops: list[float]) -> None:
    """A job scheduler stops a job with SIGTERM. Treated as Ctrl-C, it leaves the work ready to resume."""

    def stop(*_: object) -> None:
        if not stops or time.monotonic() - stops[-1] > _SAME_STOP_SECONDS:
            stops.append(time.monotonic())
            raise KeyboardInterrupt

    def stop_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python prints and drops what is raised in a finalizer, and imports run many."""
        if isinstance(lost.exc_value, KeyboardInterrupt):
            stops.append(-_SAME_STOP_SECONDS)  # so that the next one counts
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = stop_again
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, stop)


def main() -> None:
    code = _exit_code()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    # All is written. Tearing down the libraries takes a tenth of a small job, and hung threads would never end.
    os._exit(code)


if __name__ == "__main__":
    main()
