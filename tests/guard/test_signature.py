import dataclasses
import datetime
import enum
import json
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_loop_guard import call_signature, hash_signature, stable_stringify
from tests.support.programs import need_module

Colour = enum.Enum("Colour", "RED GREEN")
Point = dataclasses.make_dataclass("Point", ["x"], slots=True)

values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Plain:
    def __init__(self, x):
        self.x = x

    @property
    def trap(self):
        raise AssertionError("a property was run")


def test_different_values_have_different_text():
    different = [
        *(None, True, 1, "1", b"1", 0, -0.0, float("nan"), float("inf"), -float("inf"), 10**5000, 10**5000 + 1),
        *({}, {"a": None}, {1: 1}, {"1": 1}, [], (), set(), [1], [[1]], ["a,b"], ["a", "b"], "\ud800", "\ud801"),
        *(datetime.date(2030, 1, 1), datetime.datetime(2030, 1, 1), "2030-01-01", Decimal(1), UUID(int=1)),
        *(PurePosixPath("a"), "a", re.compile("a"), re.compile("a", re.IGNORECASE), Colour.RED, Colour.GREEN),
        *(Point(1), Point(2), Plain(1), Plain(2), {"x": 1}),
    ]
    assert len(set(map(stable_stringify, different))) == len(different)


def test_order_and_identity_never_matter():
    shared = [1]
    assert stable_stringify({"a": shared, "b": shared}) == stable_stringify({"b": [1.0], "a": [1]})
    assert stable_stringify(Plain({1, 9, 17})) == stable_stringify(Plain({17, 9, 1}))


@given(values, values)
def test_json_values_are_equal_exactly_when_their_text_is(one, other):
    assert (stable_stringify(one) == stable_stringify(other)) == (one == other)
    assert stable_stringify(one) == stable_stringify(json.loads(json.dumps(one, sort_keys=True)))


def test_structures_may_refer_to_themselves():
    def ring(label):
        node = {"label": label}
        node["next"] = [node]
        return stable_stringify(node)

    assert ring(1) == ring(1) != ring(2)


def test_pydantic_models_compare_by_their_fields():
    model = need_module("pydantic").create_model("Query", text=(str, "lid"))
    assert stable_stringify(model()) == stable_stringify(model(text="lid")) != stable_stringify(model(text="pot"))


def test_what_cannot_be_compared_is_refused_with_its_path():
    with pytest.raises(TypeError, match=re.escape("args['files'][1].x is a")):
        call_signature("read", {"files": [0, Plain(sys.__stdin__)]})
    with pytest.raises(TypeError, match="nested more than 100"):
        stable_stringify(json.loads("[" * 102 + "]" * 102))


def test_the_text_is_the_same_in_every_process():
    program = "from otel_loop_guard import *; print(call_signature('t', {'b': {'x', 'y', 'z'}, 'a': 1}))"
    printed = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == call_signature("t", {"a": 1, "b": {"z", "y", "x"}})


def test_the_hash_is_sha_256():
    assert hash_signature("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
