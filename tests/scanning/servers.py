"""Real MinIO and dask processes, all on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

from tests.support import REPOSITORY

HOOKS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "hooks"), str(REPOSITORY)])}


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def stop(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Minio:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.endpoint = f"http://127.0.0.1:{self._port}"
        self.start()

    def start(self):
        env = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
            "MINIO_DOMAIN": "localhost",
            **dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off"),
        }
        options = ["--address", f"127.0.0.1:{self._port}", "--certs-dir", self._folder / "certs", "--quiet"]
        command = [shutil.which("minio"), "server", self._folder / "data", *options]
        self._process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(self._is_up)

    def stop(self):
        stop(self._process)

    @contextlib.contextmanager
    def paused(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _is_up(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"{self.endpoint}/minio/health/cluster", timeout=2):
            return True
        return False


class Cluster:
    """`dask scheduler` and `dask worker`, as an operator starts them."""

    def __init__(self, folder, workers=2, env=None, worker_env=None, protocol="tcp"):
        self.file = folder / "scheduler.json"
        common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        common += ["--scheduler-file", self.file, "--protocol", protocol]
        env = os.environ | HOOKS | (env or {})
        self._processes = [self._dask(folder, env, "scheduler", "--port", "0", *common)]
        wait_for(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        options = ["--nthreads", "1", "--local-directory", folder, *common]
        self._worker = folder, env | (worker_env or {}), "worker", *options
        for _ in range(workers):
            self.add_a_worker()

    def add_a_worker(self):
        self._processes.append(self._dask(*self._worker))

    def kill_the_scheduler(self):
        stop(self._processes[0])

    def kill_a_worker(self):
        """Its nanny starts another."""
        children = psutil.Process(self._processes[1].pid).children()
        next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            stop(process)

    @staticmethod
    def _dask(folder, env, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments)]
        return subprocess.Popen(command, env=env, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
