"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'this needs otel-loop-guard[{extra}] ({error}). In its checkout, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
