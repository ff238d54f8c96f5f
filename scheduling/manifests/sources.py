"""The files of a manifest, and the YAML that each holds. The few ways in which JSON is not YAML are mended here."""

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import dataclass

from scheduling.manifests.documents import Document, ManifestError

MAX_BYTES = 64 * 2**20  # Of all files together.
MAX_SERVER_BYTES = 16 * 2**20  # The same, on the page and in the API.

_JSON = re.compile(rb'\s*+(?:\[\s*+)?\{\s*+"')
# One object that another follows at once. Inside JSON, a comma always stands between the two.
_ONE_OF_A_ROW = re.compile(rb'(?:[\s\w{\[\]:,.+]++|-(?!-)|"(?:[^"\\]++|\\.)*+"|\}(?!\s*+\{))*+\}\s*+')
_SURROGATES = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?")
_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


@dataclass(frozen=True, slots=True)
class Source:
    data: bytes
    name: str = ""


def too_large(limit: int) -> str:
    advice = f" The command `schedwatch fit` takes {MAX_BYTES >> 20} MiB." if limit < MAX_BYTES else ""
    return f"The manifest is larger than the limit of {limit >> 20} MiB.{advice}"


def yaml_streams(source: Source) -> Iterator[tuple[int, bytes]]:
    """Each with the number of its first line. There is one, unless the file holds JSON objects in a row."""
    data = _utf8(source)
    start, line = 0, 1
    if _JSON.match(data):
        data = _SURROGATES.sub(_one_escape, data).replace(b"\x7f", rb"\x7f")
        data = _CONTROL.sub(lambda found: rb"\x%x" % found[1][0], data)
        while found := _ONE_OF_A_ROW.match(data, start):
            yield line, found[0]
            start, line = found.end(), line + found[0].count(b"\n")
    yield line, data[start:]


def _utf8(source: Source) -> bytes:
    data = source.data
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # As `>` writes in Windows PowerShell.
        try:
            data = data.decode("utf-16").encode()
        except UnicodeDecodeError as error:
            raise not_text(source.name, data.count(b"\n", 0, error.start) + 1, "UTF-16", error.reason) from error
    # Files that were joined each bring their own mark.
    return data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")


def not_text(file: str, line: int, encoding: str, reason: str) -> ManifestError:
    return Document(file, 0).error(line, "", f"this is not text in {encoding} ({reason}).")


def _one_escape(found: re.Match[bytes]) -> bytes:
    """JSON spells an emoji as two escapes, which YAML refuses."""
    text = json.loads(b'"%s"' % found[0])
    return rb"\U%08X" % (ord(text) if len(text) == 1 and ord(text) > 0xFFFF else 0xFFFD)
