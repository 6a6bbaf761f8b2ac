"""Opens the ports of `serve`, and says why if one cannot be opened."""

import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import grpc
from aiohttp import web
from aiohttp.http import HttpProcessingError

from otel_loop_guard.serve.refusal import Refusal
from otel_loop_guard.telemetry.log import LimitedLog, describe_fault

_GRACE_SECONDS = 5
_ALL_INTERFACES = {"0.0.0.0", "::"}
_fault_log = LimitedLog(per_minute=3)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_reached_by(self, target: "Address") -> bool:
        """Says whether a connection to the target would come to a server that listens here."""
        if target.port != self.port:
            return False
        listening, targets = _resolved(self.host), _resolved(target.host)
        if not _ALL_INTERFACES.isdisjoint(listening):
            return any(map(_is_of_this_machine, targets))
        return not targets.isdisjoint(listening | _ALL_INTERFACES)


def _resolved(host: str) -> set[str]:
    try:
        return {str(address[0]) for *_, address in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()


def _is_of_this_machine(ip: str) -> bool:
    """Only an address of this machine can be bound."""
    with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as probe:
        probe.bind((ip, 0))
        return True
    return False


class Tls:
    """A certificate and its key. Making one raises `ValueError` if they cannot be used."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self.for_http = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            self.for_http.load_cert_chain(certificate, key, password="")
            self.for_grpc = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
        except OSError as error:
            malformed = isinstance(error, ssl.SSLError)
            why = "expected a certificate and its unencrypted key, in PEM" if malformed else error.strerror
            raise ValueError(f"cannot load --tls-cert {certificate} and --tls-key {key}: {why}") from None


async def listen_http(
    app: web.Application, flag: str, address: Address, tls: Tls | None, stack: AsyncExitStack
) -> Address:
    """Returns the address with the port that was really opened. The stack closes it."""
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, *address, ssl_context=tls.for_http if tls else None).start()
    except (OSError, UnicodeError):
        raise _cannot_listen(flag, address) from None
    return Address(address.host, runner.addresses[0][1])


async def listen_grpc(server: grpc.aio.Server, address: Address, tls: Tls | None, stack: AsyncExitStack) -> Address:
    """Returns the address with the port that was really opened. The stack closes it."""
    try:
        port = server.add_secure_port(str(address), tls.for_grpc) if tls else server.add_insecure_port(str(address))
    except RuntimeError:
        raise _cannot_listen("--grpc", address) from None
    await server.start()
    stack.push_async_callback(server.stop, _GRACE_SECONDS)
    return Address(address.host, port)


def _cannot_listen(flag: str, address: Address) -> ValueError:
    """Asks the system why, since gRPC does not say."""
    why = "the address was refused"
    try:
        socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET).close()
    except OSError as error:
        why = (error.strerror or why).partition(" (while")[0]
    except (TypeError, UnicodeError):
        why = "that is not a host name"
    return ValueError(f"cannot listen on {address} ({flag}): {why}")


def take_over_logs(report: Callable[[Refusal], None]) -> None:
    """A server library's errors may quote the bytes that it could not parse, which may be a token or a span."""

    def reword(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError):
            report(Refusal("it is not HTTP/1.1; gRPC goes to the --grpc port, and https needs --tls-cert"))
        elif error and record.levelno > logging.DEBUG:
            _fault_log.warn("Could not answer a request: %s", describe_fault(error))
        return False

    for name in ("aiohttp.server", "grpc._cython.cygrpc"):
        logging.getLogger(name).addFilter(reword)
    logging.getLogger("aiohttp.server").setLevel(logging.DEBUG)  # A handshake for TLS is logged only at this level.
