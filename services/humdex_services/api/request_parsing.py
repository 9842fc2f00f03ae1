"""Extracts a request's fields and files from its query string and body."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from flask import g, request
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import RequestEntityTooLarge

from humdex.core.errors import InputError
from humdex.text.encoding import decode_text
from humdex_services.api.inputs import quote_field_name
from humdex_services.api.operation import Operation
from humdex_services.jobs import status

MAX_TEXT_BYTES = 64 * 2**10  # Holds every text field at its length limit, with any escaping.
_DRAIN_CHUNK_BYTES = 2**20
_FILE_FIELD = "audio"
_FORM_TYPES = "multipart/form-data", "application/x-www-form-urlencoded"


def read_request_fields(operation: Operation) -> dict[str, Any]:
    """Return the fields of both the query string and the form or JSON body, so that none is ignored.

    Raises InputError for conflicting values, an unsupported body, or a file count that `operation` does not
    accept.
    """
    accepts_files = operation.params_format == "form"
    has_unsupported_body = False
    body: Iterable[tuple[str, Any]]
    if operation.params_format == "json":
        body = _parse_json_object(json.loads).items()
    elif _has_json_body():
        g.max_bytes = request.max_content_length = MAX_TEXT_BYTES
        # Unlike `json`, msgspec rejects what a form cannot contain: infinity, or a lone surrogate.
        body = _parse_json_object(msgspec.json.decode).items() if request.get_data() else ()
    else:
        body = [*_read_form_fields(), *_read_text_file_parts(accepts_files=accepts_files)]
        has_unsupported_body = bool(request.content_length) and request.mimetype not in _FORM_TYPES
    fields: dict[str, Any] = {}
    for name, value in (*request.args.items(multi=True), *body):
        if fields.setdefault(name, value) is not value and str(fields[name]) != str(value):
            raise InputError(f"The field {quote_field_name(name)} is given twice, with different values.")
    if accepts_files:
        _check_uploaded_files(operation.max_files, has_notes=bool(fields.get("notes")))
    if has_unsupported_body:
        raise InputError("The body must be a form or a JSON object.")
    return fields


def get_uploaded_files() -> list[FileStorage]:
    """Return the request's `audio` file parts."""
    return request.files.getlist(_FILE_FIELD)


def _has_json_body() -> bool:
    """Return whether the body is JSON. `curl -d` and `fetch` send JSON with another Content-Type."""
    is_short = 0 < (request.content_length or 0) <= MAX_TEXT_BYTES
    return request.is_json or (is_short and request.get_data().lstrip().startswith(b"{"))


def _parse_json_object(parse: Callable[[bytes], Any]) -> dict[str, Any]:
    """Return the request body as decoded by `parse`. Raises InputError unless it is a JSON object."""
    try:
        body = parse(request.get_data())
    except ValueError, RecursionError:
        body = None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object.")
    return body


def _read_form_fields() -> Iterable[tuple[str, str]]:
    """Return the form's (name, value) pairs. Raises InputError if it has too much text or too many parts."""
    try:
        return request.form.items(multi=True)
    except RequestEntityTooLarge:
        if 0 < (request.content_length or 0) <= g.max_bytes:
            raise InputError(
                "The form has too much text or too many parts. A file needs a file name."
            ) from None
        raise
    except OSError as error:
        # Drain the body: a client disconnected while sending reports a broken connection, not the response.
        while status.is_disk_full(error) and request.stream.read(_DRAIN_CHUNK_BYTES):
            pass
        raise


def _read_text_file_parts(*, accepts_files: bool) -> Iterator[tuple[str, str]]:
    """Yield (name, text) for each field sent as a file part, as by `curl -F name=@path` or a `Blob`."""
    for name, file in request.files.items(multi=True):
        if not (accepts_files and name == _FILE_FIELD):
            yield name, _read_text_file_part(name, file)


def _read_text_file_part(name: str, file: FileStorage) -> str:
    """Return the text in `file`, the part `name`. Raises InputError if it is too long or is binary."""
    if len(content := file.stream.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(
            f"The part {quote_field_name(name)} is too long for a field. A file goes in `audio`."
        )
    if not (text := decode_text(content)) and content:
        raise InputError(f"The part {quote_field_name(name)} is not text. A file goes in `audio`.")
    return text


def _check_uploaded_files(max_files: int, *, has_notes: bool) -> None:
    """Raise an error unless the upload is 1 to `max_files` files (or 0 if `has_notes`) within the limit."""
    streams = [file.stream for file in get_uploaded_files()]
    if not (0 if has_notes else 1) <= len(streams) <= max_files:
        expected = "one file" if max_files == 1 else f"typed `notes`, or from 1 to {max_files} files"
        raise InputError(f"Send {expected}, as multipart/form-data in the field `audio`, with a file name.")
    if sum(stream.seek(0, os.SEEK_END) for stream in streams) > g.max_bytes:
        raise RequestEntityTooLarge
    for stream in streams:
        stream.seek(0)
