"""Imported first by each program that a test starts: it can then reach the test's receiver and nothing else."""

import os
import sys
from urllib.parse import urlsplit

REFUSED = "refused a connection to"

_receiver = urlsplit(os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", ""))


def _refuse_others(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = args if event == "socket.getaddrinfo" else args[1]
        if tuple(address[:2]) != ("127.0.0.1", _receiver.port):
            print(REFUSED, address, file=sys.stderr)
            raise OSError(f"{REFUSED} {address}")


sys.addaudithook(_refuse_others)
