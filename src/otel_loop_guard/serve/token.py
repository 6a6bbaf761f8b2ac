"""The secret that senders and viewers must give."""

import base64
import hmac
from pathlib import Path

import webencodings


class Token:
    """With no file, everyone is admitted. Making one raises `ValueError` if the file cannot be used."""

    def __init__(self, path: Path | None) -> None:
        self._secret = None
        if path is not None:
            try:
                self._secret = webencodings.decode(path.read_bytes(), "utf-8")[0].strip().encode()
            except OSError as error:
                raise ValueError(f"cannot read --token-file {path}: {error.strerror}") from None
            if not self._secret:
                raise ValueError(f"--token-file {path} is empty")

    @property
    def is_needed(self) -> bool:
        return self._secret is not None

    def admits(self, authorization: str, *, as_password: bool = False) -> bool:
        """A browser cannot send a bearer token, so with `as_password` it may come by Basic authentication too."""
        if self._secret is None:
            return True
        scheme, _, given = authorization.encode(errors="replace").partition(b" ")
        if as_password and scheme.lower() == b"basic":
            try:
                return hmac.compare_digest(base64.b64decode(given).partition(b":")[2], self._secret)
            except ValueError:
                return False
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._secret)
