"""The lines of a text file, in whichever encoding and with whichever line ends it was saved."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, Final

from fusion.runtime.errors import InputError
from fusion.runtime.offline.logfile import HEAD_BYTES, wide_encoding

# The widest table, 16,384 columns, has rows of about 300,000 characters.
LONGEST_LINE: Final = 4 * 2**20
_CHUNK: Final = 2**16


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    # Byte by byte, because the first ° of a file may come long after its head, or in a part that was pasted in.
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("fusion-windows-1252", _as_windows_1252)


def chunks(file: BinaryIO) -> Iterator[str]:
    """The whole text from its start, with \\n for each line end."""
    file.seek(0)
    data = file.read(HEAD_BYTES)
    wide = wide_encoding(data)
    decoder = codecs.getincrementaldecoder(wide or "utf-8")("replace" if wide else "fusion-windows-1252")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while True:
        # A power cut leaves runs of NUL, and joining files leaves byte-order marks in the middle.
        yield newlines.decode(data, final=not data).replace("\0", "").replace("\ufeff", "")
        if not data:
            return
        data = file.read(_CHUNK)


def lines(file: BinaryIO, name: str) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, pages(file, name)))


def pages(file: BinaryIO, name: str) -> Iterator[str]:
    """The text in parts that each hold some whole lines."""
    rest, number = "", 1
    for chunk in chunks(file):
        whole, end, partial = chunk.rpartition("\n")
        if len(rest) + len(chunk.partition("\n")[0]) > LONGEST_LINE:
            raise InputError(f"{name} line {number}: longer than {LONGEST_LINE:,} characters, the limit; is it a log?")
        if end:
            yield rest + whole + end
            rest, number = "", number + chunk.count("\n")
        rest += partial
    if rest:
        yield rest


def head_lines(head: bytes, most: int = 50) -> list[str]:
    """The first lines that are neither blank nor comments, for telling formats apart."""
    stripped = (line.strip().decode("utf-8", "replace") for line in head.splitlines())
    return [line for line in stripped if line and not line.startswith(("#", "//", "```"))][:most]
