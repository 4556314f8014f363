"""Protocol buffer classes from nested dictionaries, so that nobody needs protoc.

A dictionary is a message, whose fields are numbered in order from 1. A one-item list is a repeated field. A tuple
of names is an enum whose first name is the default. Any other value is a scalar's default, and gives its type.
"""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from riceleaf_tools.util.errors import UserError, suggest

Field = descriptor_pb2.FieldDescriptorProto
SCALARS = {
    bool: Field.TYPE_BOOL,
    int: Field.TYPE_INT64,
    float: Field.TYPE_DOUBLE,
    np.float32: Field.TYPE_FLOAT,
    str: Field.TYPE_STRING,
    bytes: Field.TYPE_BYTES,
}


class OneOf(dict[str, Any]):
    """A message in which only one field may be set."""


def message_class(name: str, schema: dict[str, Any]) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name=name, syntax="proto2")
    pool = descriptor_pool.DescriptorPool()
    _describe(file.message_type.add(name=name), schema)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _describe(message: Any, schema: dict[str, Any]) -> None:
    if isinstance(schema, OneOf):
        message.oneof_decl.add(name="choice")
    for number, (name, value) in enumerate(schema.items(), 1):
        repeated = isinstance(value, list)
        field = message.field.add(
            name=name, number=number, label=Field.LABEL_REPEATED if repeated else Field.LABEL_OPTIONAL
        )
        value = value[0] if repeated else value
        if isinstance(schema, OneOf):
            field.oneof_index = 0
        if isinstance(value, dict):
            field.type = Field.TYPE_MESSAGE
            field.type_name = name.upper()
            _describe(message.nested_type.add(name=name.upper()), value)
        elif isinstance(value, tuple):
            field.type = Field.TYPE_ENUM
            field.type_name = name.upper()
            values = [{"name": word, "number": index} for index, word in enumerate(value)]
            message.enum_type.add(name=name.upper(), value=values)
        else:
            field.type = SCALARS[type(value)]
            if repeated and not isinstance(value, str | bytes):
                field.options.packed = True
            elif value and not repeated:
                field.default_value = str(value).lower() if isinstance(value, bool) else str(value)


def chosen(message: Any) -> tuple[str | None, Any]:
    """The name and value of the field that is set in a `OneOf`."""
    name = message.WhichOneof("choice")
    return name, name and getattr(message, name)


def enum_name(message: Any, field: str) -> str:
    return str(message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name)


def parse(text: str, message: Any, source: Path | str) -> Any:
    """Fill `message` from protobuf's text format. Errors give the line and say what would have been understood."""
    try:
        return text_format.Parse(text.replace("\r\n", "\n").replace("\r", "\n"), message)
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error))
        if found := re.search(r'type "([\w.]+)" has no (field|value) named "?(\w+)', cause):
            pool = message.DESCRIPTOR.file.pool
            owner, kind, word = found.groups()
            known = (
                pool.FindMessageTypeByName(owner).fields if kind == "field" else pool.FindEnumTypeByName(owner).values
            )
            names = [item.name for item in known]
            hint = suggest(word, names) or f" Supported here: {', '.join(itertools.islice(names, 30)) or 'nothing'}."
            cause = f"unknown or unsupported {kind} {word} in {owner.rpartition('.')[2].lower()}.{hint}"
        raise UserError(f"{source}, line {error.GetLine() or text.count(chr(10)) + 1}: {cause}") from None
    except UnicodeError:
        raise UserError(f"{source}: a backslash in a quoted path starts an escape. Write paths with /") from None
