"""Local files, with faults on cue.

Reading under a folder named `kills` or `hangs` does that to the process. `FAULT=ACTION:TEXT:N` acts just before
the N-th rename to a path with that text, and `READ_LOG` names a file that lists every read. `FAULT_EVENT=os.scandir`
counts listings instead, and `FAULT_ONCE` names a mark that keeps a later process from acting again.
"""

import errno
import os
import signal
import sys
import time

from fsspec.implementations.local import LocalFileSystem


class FaultyFileSystem(LocalFileSystem):
    protocol = "faulty"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("faulty://"))

    def cat_file(self, path, *arguments, **options):
        if log := os.environ.get("READ_LOG"):
            with open(log, "a") as file:
                print(path, file=file)
        if "/kills/" in path:
            os.kill(os.getpid(), signal.SIGKILL)
        if "/hangs/" in path:
            time.sleep(600)
        time.sleep(float(os.environ.get("READ_SECONDS", 0)))
        return super().cat_file(path, *arguments, **options)


def _act_on_cue(event, arguments, renames=[]):  # noqa: B006
    action, text, number = os.environ["FAULT"].split(":")
    if event == os.environ.get("FAULT_EVENT", "os.rename") and text in str(arguments[event == "os.rename"]):
        if once := os.environ.get("FAULT_ONCE"):
            if os.path.exists(once):
                return
            os.mkdir(once)
        renames.append(arguments)
        if len(renames) == int(number) and action == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if len(renames) >= int(number) and action == "fill":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


if "FAULT" in os.environ:
    sys.addaudithook(_act_on_cue)
