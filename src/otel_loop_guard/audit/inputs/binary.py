"""Binary files: the Collector's file exporter puts each batch after its length, and a saved request stands alone."""

import itertools
import re
from collections.abc import Iterator

from otel_loop_guard.audit.inputs import limits
from otel_loop_guard.audit.inputs.records import CUT_OFF, Broken, Protobuf, Record, Value
from otel_loop_guard.audit.inputs.streams import ZSTD, Stream, Unpacker
from otel_loop_guard.otlp.from_json import load_json

# A request opens with field 1, its length, and field 1 or 2 of that. No text has a control character as early.
_REQUEST = rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12]"
_BATCHES = re.compile(rb'(?:\0{4})*[\x00-\x08]...(?:%b|%b|\{")' % (_REQUEST, re.escape(ZSTD)), re.DOTALL)
_ONE_REQUEST = re.compile(_REQUEST + rb".*?[\x01-\x06\x10\x12]", re.DOTALL)


def holds_batches(head: bytes) -> bool:
    return _BATCHES.match(head) is not None


def holds_one_request(head: bytes) -> bool:
    return _ONE_REQUEST.match(head) is not None


def batches(stream: Stream, unpacker: Unpacker) -> Iterator[Record]:
    for number in itertools.count(1):
        if not (prefix := stream.read(4)):
            return
        if (size := int.from_bytes(prefix)) > limits.RECORD_SIZE:
            if number == 1:
                raise limits.TooLarge("batch 1")
            limit = limits.RECORD_SIZE // limits.MIB
            yield Broken(number, f"its length is damaged or past {limit} MiB, and nothing after it could be read")
            return
        data = stream.read(size)
        if len(prefix) < 4 or len(data) < size:
            yield Broken(number, CUT_OFF)
            return
        if data.startswith(ZSTD):
            yield _whole(Stream(unpacker.expand(Stream([data]), "zstd")), number)
        elif data:
            yield _record(data, number)


def one_request(stream: Stream) -> Iterator[Record]:
    yield _whole(stream, 1)


def _whole(stream: Stream, number: int) -> Record:
    data = stream.read(limits.RECORD_SIZE + 1)
    if len(data) > limits.RECORD_SIZE:
        raise limits.TooLarge(f"batch {number}")
    if stream.damage:
        return Broken(number, CUT_OFF if stream.damage.endswith("cut off") else "the compressed data is damaged")
    return _record(data, number)


def _record(data: bytes, number: int) -> Record:
    if not data.startswith(b"{"):
        return Protobuf(number, data)
    if data.count(b"{") + data.count(b"[") > limits.RECORD_CONTAINERS:
        raise limits.TooLarge(f"batch {number}")
    try:
        return Value(number, load_json(data))
    except ValueError:
        return Broken(number, "the record is not valid JSON, or is nested too deeply")
