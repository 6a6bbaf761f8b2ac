import json
from typing import NamedTuple

import pytest

from otel_loop_guard.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 1), self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsysbinary, tmp_path, monkeypatch):
    """Runs `audit` with these arguments, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        code = main(["audit", *map(str, arguments)])
        out, err = capsysbinary.readouterr()
        return Result(code, out.decode(), err.decode())

    return run


@pytest.fixture
def audit(cli, tmp_path):
    """Audits a file named `traces` with this content. Without options, as JSON with all runs."""

    def run(content, *options):
        (tmp_path / "traces").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("traces", *(options or ("--format", "json", "--all-runs")))

    return run
