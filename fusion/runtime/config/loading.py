"""Reads TOML into a model, with errors that name the file, the key and the fix."""

import codecs
import contextlib
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Final, TypeVar

from pydantic import BaseModel, ValidationError

from fusion.runtime.config.fields import KeyedError
from fusion.runtime.config.root import Config
from fusion.runtime.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

# Ten thousand estimates take about 3 MB.
LARGEST_FILE: Final = 32 * 2**20
_ESTIMATE: Final = re.compile(r"^\[estimates\.[^.\n]+\]", re.MULTILINE)
# The estimates that are parsed at a time, in about a megabyte.
_PIECE: Final = 200
_MOST_ERRORS_SHOWN: Final = 10
_PLAIN_WORDS: Final = {
    "missing": "this key is needed; add it",
    "too_short": "this needs more entries",
    "model_type": "this must be a table, such as { key = value }",
    "mapping_type": "this must be a table, such as { key = value }",
    "dict_type": "this must be a table, such as { key = value }",
    "tuple_type": "this must be a list, such as [1, 2]",
}
_TYPING_SLIPS: Final = {
    "\u00a0\u202f\u200b\ufeff": "there is a non-breaking or invisible space there; type a plain one",
    "“”„‘’": 'there is a curly quotation mark there; type a straight one, "',
    "`": "remove the ``` lines that came with the text",
    "\\": "put text that has backslashes in single quotes, such as 'C:\\logs'",
}
# What other languages allow, as it looks in a line whose quoted text and comment are taken out.
_HABITS: Final = {
    r"\{[^}]*$": "keep { … } on one line, or give it a [table] of its own",
    r"= *(True|False|TRUE|FALSE)\b": "write true and false in small letters",
    r"(^|[{,]) *[\w-]+ *:": "write key = value, with no colon",
    r"= *-?\d+,\d": "write decimals with a point",
    r"= *(?!true\b|false\b|inf\b)([^\W\d]|[°%/]|[\d.]+ ?[a-df-z])": 'put text in quotes, such as "5m"',
}
# The parser stops up to this many characters past a slip.
_NEAR: Final = 3
# No one types more, and the patterns need not try a whole file on one line.
_LONGEST_LINE: Final = 2_000


def load_config(path: str | Path) -> Config:
    """Raises `InputError`, a `ValueError`, for a file that is missing or wrong."""
    return validate(Config, read_toml(Path(path)), str(path))


def read_text(path: Path) -> str:
    """The file's text, in whichever encoding an editor left it."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > LARGEST_FILE:
        raise InputError(f"{path}: larger than {LARGEST_FILE // 2**20} MiB, the limit for a configuration")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return _parsed(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}{_culprit(text, str(error))}") from None


def _parsed(text: str) -> dict[str, Any]:
    """The parser holds three times its result until it ends, so it is given a long file in pieces."""
    starts = [found.start() for found in _ESTIMATE.finditer(text)][_PIECE::_PIECE]
    table: dict[str, Any] = {}
    estimates: dict[str, Any] = {}
    with contextlib.suppress(tomllib.TOMLDecodeError, AttributeError):
        for start, end in pairwise([0, *starts, len(text)] if starts else []):
            piece = tomllib.loads(text[start:end])
            own = piece.pop("estimates", {})
            if piece.keys() & table.keys() or own.keys() & estimates.keys():
                break
            table |= piece
            estimates |= own
            if end == len(text):
                return table | {"estimates": estimates}
    return tomllib.loads(text)  # which also words any error, and knows a table that goes on in another piece


def _culprit(text: str, problem: str) -> str:
    """The parser names only a place, and what was pasted from a web page may look right there."""
    place = re.search(r"at line (\d+), column (\d+)", problem)
    if place is None:
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
    near = line[max(column - _NEAR, 0) : column + 1]
    bare = re.sub(r""""[^"]*"|'[^']*'|#.*""", '""', line)
    fixes = [fix for characters, fix in _TYPING_SLIPS.items() if set(characters) & set(near)]
    fixes += [fix for habit, fix in _HABITS.items() if re.search(habit, bare[:_LONGEST_LINE])]
    return f"; {fixes[0]}" if fixes else ""


def validate(
    model: type[Model], table: Mapping[str, Any], file: str = "", keys: Sequence[str] = (), folder: Path | None = None
) -> Model:
    """`keys` lead to `table` within the file. Relative paths start at `folder`, or else at the file's."""
    try:
        return model.model_validate(table, context={"folder": folder or Path(file).parent})
    except ValidationError as error:
        lines = [_explain(problem, keys) for problem in error.errors()[:_MOST_ERRORS_SHOWN]]
        raise InputError("\n".join(f"{file}: {line}" if file else line for line in lines)) from None


def _explain(problem: Mapping[str, Any], outer: Sequence[str]) -> str:
    keys = [*outer, *(key for key in problem["loc"] if key != "[key]")]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, KeyedError):
        keys += cause.keys
    if cause is not None:
        message = str(cause)
    elif problem["type"] in _PLAIN_WORDS:
        message = _PLAIN_WORDS[problem["type"]]
    else:
        message = f"{problem['msg'].replace('Input should', 'this must')}, not {problem['input']!r}"
    path = ".".join(str(k) if re.fullmatch(r"[\w-]+", str(k)) else json.dumps(k, ensure_ascii=False) for k in keys)
    return f"{path}: {message}" if path else message
