"""What a test does when a program or library that it needs is not installed."""

import importlib
import os
import shutil

import pytest


def missing(what):
    """Skip and say why; `.ci/run` installs everything, so there it is a failure."""
    if os.environ.get("LOOP_GUARD_TESTS_REQUIRE_ALL"):
        pytest.fail(f"{what} is not installed", pytrace=False)
    pytest.skip(f"{what} is not installed", allow_module_level=True)


def need_program(*names):
    """The path of the first of these programs on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def need_module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(name)
