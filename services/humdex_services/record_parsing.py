"""Parsing named strings into a typed record, for environment variables and request fields."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.inspect import BoolType, FloatType, IntType, LiteralType, StrType, type_info

from humdex.core.errors import InputError

LabelFormatter = Callable[[str], str]

# msgspec accepts only JSON literals, but users also write `yes`, `+5` and `.5`.
_PARSERS: dict[type, Any] = {BoolType: click.BOOL, IntType: click.INT, FloatType: click.FLOAT}
_get_type_info: Callable[[Any], Any] = cache(type_info)


def get_field_types(record_type: type) -> dict[str, Any]:
    """Return msgspec's type info for each field of `record_type`, without `| None`, by external name."""
    fields = _get_type_info(record_type).fields
    return {field.encode_name: getattr(field.type, "types", [field.type])[0] for field in fields}


def parse_record[Record](
    record_type: type[Record], raw_values: Mapping[str, object], format_label: LabelFormatter = str
) -> Record:
    """Convert `raw_values` to a `record_type`. None means unset, as does "" for a number or a choice.

    Raises InputError, whose message names the field as `format_label(name)`.
    """
    values = {}
    field_types = get_field_types(record_type)
    for name, raw_value in raw_values.items():
        # A JSON body's numbers and lists are already typed.
        if not isinstance(raw_value, str | None):
            if isinstance(field_types[name], StrType | LiteralType):
                raise InputError(f"{format_label(name)} must be a string.")
            values[name] = raw_value
        elif raw_value or (raw_value == "" and isinstance(field_types[name], StrType)):
            values[name] = _parse_value(raw_value, field_types[name], format_label(name))
    try:
        return msgspec.convert(values, record_type, dec_hook=_decode_path)
    except msgspec.ValidationError as error:
        constraint = re.fullmatch(r"Expected `\w+` (.+) - at `\$\.(\w+)`", str(error))
        raise InputError(
            f"{format_label(constraint[2])} must be {constraint[1]}." if constraint else f"{error}."
        ) from None


def _decode_path(_type: type, path: str) -> Path:
    return Path(path).expanduser().absolute()


def _parse_value(text: str, field_type: Any, label: str) -> object:
    """Convert `text` to `field_type`. Raises InputError, whose message starts with `label`."""
    parser = (
        click.Choice(field_type.values)
        if isinstance(field_type, LiteralType)
        else _PARSERS.get(type(field_type))
    )
    try:
        value = parser.convert(text, None, None) if parser else text
    except click.BadParameter as error:
        raise InputError(f"{label}: {error.message}") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{label} must be a finite number.")
    return value
