"""Reaches into the metrics SDK, where it has no public API. For a provider of another class, these do nothing."""

import threading
from contextlib import suppress
from typing import Any


def service_name(provider: Any) -> Any:
    resource = getattr(getattr(provider, "_sdk_config", None), "resource", None)
    return resource.attributes.get("service.name") if resource else None


def forget_series(instrument: Any) -> None:
    """Makes every reader drop the totals that it keeps for this instrument."""
    with suppress(AttributeError):
        for _, streams in _storages(instrument):
            for stream in streams:
                stream._attributes_aggregation = {}


def renew_locks(instrument: Any) -> bool:
    """Replaces the locks that recording a value takes, and says whether it could. This is only for a forked child.

    A thread that was collecting metrics at the fork does not exist in the child, and never releases what it held.
    """
    with suppress(AttributeError):
        for storage, streams in _storages(instrument):
            storage._lock = threading.RLock()
            for stream in streams:
                stream._lock = threading.Lock()
        return True
    return False


def _storages(instrument: Any) -> list[tuple[Any, Any]]:
    """Gives the storage of each reader, with the instrument's streams in it."""
    for wrapped in ("_real_instrument", "_instrument"):  # The API's proxy and Logfire's keep the SDK's under these.
        instrument = getattr(instrument, wrapped, instrument)
    storages = list(instrument._measurement_consumer._reader_storages.values())
    return [(storage, storage._instrument_view_instrument_matches.get(instrument, ())) for storage in storages]
