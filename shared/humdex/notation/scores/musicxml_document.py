"""Unpack and parse a MusicXML file into an element tree whose size is proportional to the document's."""

import html
import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from humdex.core.errors import InputError
from humdex.core.limits import MAX_NOTATION_FILE_BYTES
from humdex.notation.musicxml import ZIP_SIGNATURE
from humdex.text.encoding import decode_declared, decode_text

MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100

_CONTAINER = "META-INF/container.xml"
_XML_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w-]{1,40})""")
_UNPACKING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def parse_document(data: bytes) -> Element:
    """Return the `<score-partwise>` element of a plain or compressed file."""
    score = _parse_xml(_unpack_score(data) if data.startswith(ZIP_SIGNATURE) else data)
    if score.tag != "score-partwise":
        raise InputError(f"the XML is a <{score.tag[:40]}>: export the score as ordinary, partwise MusicXML")
    return score


def _unpack_score(data: bytes) -> bytes:
    """Return the score that the archive's container names, or else its first XML member."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            has_container = _CONTAINER in names
            roots = _parse_xml(_read_member(archive, _CONTAINER)).iter("rootfile") if has_container else ()
            candidates = [root.get("full-path", "") for root in roots]
            candidates += (name for name in names if name.endswith("xml") and name != _CONTAINER)
            if not (name := next(filter(set(names).__contains__, candidates), "")):
                raise InputError("the archive holds no MusicXML score")
            return _read_member(archive, name)
    except _UNPACKING_ERRORS as error:
        raise InputError("the compressed MusicXML file is damaged, cut short or encrypted") from error


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return the content of the member `name` of `archive`, up to `MAX_NOTATION_FILE_BYTES`."""
    # zipfile decompresses only these two methods incrementally, and the standard allows no other.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("the MusicXML file is not compressed with deflate: export it again")
    with archive.open(name) as file:
        data = file.read(MAX_NOTATION_FILE_BYTES + 1)
    if len(data) > MAX_NOTATION_FILE_BYTES:
        raise InputError(f"a MusicXML score may unpack to at most {MAX_NOTATION_FILE_BYTES >> 20} MiB")
    return data


def _parse_xml(data: bytes) -> Element:
    """Parse `data` without the features that amplify it: entities, attribute defaults and namespaces.

    Expat fetches no external DTD.
    """
    builder, parser = TreeBuilder(), expat.ParserCreate()
    element_count = depth = 0

    def start_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal element_count, depth
        element_count, depth = element_count + 1, depth + 1
        if element_count > MAX_ELEMENTS:
            raise InputError(f"a MusicXML score may have at most {MAX_ELEMENTS:,} elements")
        if depth > MAX_DEPTH:
            raise InputError(f"the MusicXML file nests its elements too deeply: over {MAX_DEPTH} levels")
        builder.start(name.rpartition(":")[2], attributes)

    def end_element(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(name.rpartition(":")[2])

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse_declaration
    # The MusicXML DTD defines the ISO Latin entities, such as &eacute;.
    parser.SkippedEntityHandler = lambda name, _: builder.data(html.unescape(f"&{name};"))
    try:
        parser.Parse(_decode_xml(data).strip("\ufeff\0\x1a \t\r\n"), True)
    except (expat.ExpatError, ValueError) as error:
        raise InputError(f"the MusicXML file is damaged or cut short: {error}") from error
    return builder.close()


def _decode_xml(data: bytes) -> str:
    """Decode with the encoding in the XML declaration. An unknown one counts as undeclared."""
    if declaration := _XML_ENCODING.match(data):
        with suppress(LookupError):
            return decode_declared(data, declaration[1].decode())
    return decode_text(data)


def _refuse_declaration(*_: object) -> NoReturn:
    raise InputError(
        "the MusicXML file declares entities or attribute lists in its DOCTYPE, which are not read: "
        "export it again"
    )
