"""Protobuf classes that read OTLP's bytes in two ways that its own classes cannot."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_pool = descriptor_pool.DescriptorPool()


def _add_otlp() -> None:
    """With a span's attributes as a map, which is the same on the wire, and can be searched without being walked."""
    for module in (common_pb2, resource_pb2, trace_pb2, trace_service_pb2):
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for span in (message for message in file.message_type if message.name == "Span"):
            entry = span.nested_type.add(name="AttributesEntry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, type=Field.TYPE_STRING, label=Field.LABEL_OPTIONAL)
            value = entry.field.add(name="value", number=2, type=Field.TYPE_MESSAGE, label=Field.LABEL_OPTIONAL)
            value.type_name = f".{common_pb2.AnyValue.DESCRIPTOR.full_name}"
            [attributes] = (field for field in span.field if field.name == "attributes")
            attributes.type_name = f".{file.package}.Span.AttributesEntry"
        _pool.AddSerializedFile(file.SerializeToString())


def _add_shell() -> None:
    """A message that leaves its first two fields unopened, which is the shape of each level of a request."""
    file = FileDescriptorProto(name="shell.proto", syntax="proto3")
    message = file.message_type.add(name="Shell")
    for number, name in enumerate(("first", "second"), 1):
        message.field.add(name=name, number=number, type=Field.TYPE_BYTES, label=Field.LABEL_REPEATED)
    _pool.AddSerializedFile(file.SerializeToString())


def _class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))


_add_otlp()
_add_shell()
Request = _class(trace_service_pb2.ExportTraceServiceRequest.DESCRIPTOR.full_name)
Span = _class(trace_pb2.Span.DESCRIPTOR.full_name)
Shell = _class("Shell")
