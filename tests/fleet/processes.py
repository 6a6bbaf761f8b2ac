"""Servers that a test starts on loopback, waits for, and stops again."""

import itertools
import random
import socket
import subprocess
import time
from contextlib import ExitStack

from tests.fleet.tools import environment

PATIENCE = 90

# Below the range from which the kernel numbers outgoing connections, so that none of them takes a port first.
_ports = itertools.count(random.randrange(15_000, 28_000))


def free_address():
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"


def eventually(check):
    """Repeats a function until its assertions hold, and returns its result. The last failure is the one reported."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return check()
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


class Processes(ExitStack):
    """Each process logs to a file of its own in `folder`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._numbers = itertools.count(1)

    def path(self, name):
        return self.folder / f"{next(self._numbers)}-{name}"

    def start(self, name, command, *, listens, env=None):
        """The process, once it listens on these addresses, and the path of its log."""
        log = self.path(f"{name}.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=environment(env), stdout=output, stderr=output
            )
        self.callback(process.wait)
        self.callback(process.kill)

        def listening():
            if process.poll() is not None:
                raise RuntimeError(f"{name} exited with {process.returncode}:\n{log.read_text()}")
            for address in listens:
                host, port = address.split(":")
                socket.create_connection((host, int(port)), timeout=5).close()

        eventually(listening)
        return process, log
