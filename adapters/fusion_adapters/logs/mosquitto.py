"""What `mosquitto_sub` prints. The messages are decoded by the configuration, just as live ones are."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Final

from fusion.runtime.adapters import LogOptions, Message
from fusion.runtime.errors import InputError
from fusion.runtime.tally import Tally
from fusion.runtime.topics import topic_matches
from fusion_adapters.logs import text
from fusion_adapters.logs.clock import Clock
from fusion_adapters.logs.documents import documents

_TIME: Final = r"(\d{10}(?:\.\d+)?|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*)"
_HEX_LINE: Final = re.compile(rf"{_TIME} ([01]) ((?:[0-9a-fA-F]{{2}})*+) (.+)")
_TIMED_LINE: Final = re.compile(rf"{_TIME} (.+)")
_TOPIC_FIRST: Final = re.compile(r'[^\s/,;{"]*[A-Za-z][^\s/,;{"]*/[^\s,;]\S* \S')
_TOPIC_AFTER_TIME: Final = re.compile(r'[A-Za-z$][^\t,;{"]*?(?:/[^\s,;]\S* \S| \{)')
_JSON_OPENING: Final = re.compile(r' (?=[{\["])')
# A topic is looked for in this much of a line.
_LONGEST_TOPIC: Final = 500
_HOW_TO_RECORD: Final = "record with mosquitto_sub -F %j, or with -F '%U %r %x %t' for binary payloads"


class JsonReader:
    """`-F %j` and `-F %J`."""

    def recognises(self, head: bytes) -> float:
        return 0.8 if all(re.search(rb'"%b"\s*:' % key, head) for key in (b"tst", b"topic", b"payloadlen")) else 0.0

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Message]:
        clock = Clock(name, options)

        def skip(line: int, problem: str) -> None:
            tally.skip("malformed", f"{name} line {line}", problem)

        for line, document in documents(file, name, skip):
            try:
                if not isinstance(document, dict) or not isinstance(document.get("topic"), str):
                    raise ValueError("it has no `topic`")
                # Versions 2.0.0 to 2.0.11 put a Z before the offset, which is the truth.
                time = clock.read(re.sub(r"Z(?=[-+])", "", str(document.get("tst", ""))), line)
                yield Message(document["topic"], _payload(document), time, bool(document.get("retain")))
            except InputError:
                raise
            except (ValueError, RecursionError) as error:
                skip(line, str(error))
        clock.finish()


def _payload(document: dict[str, Any]) -> bytes:
    payload = document.get("payload")
    if payload is None:
        return b"null" if document.get("payloadlen") else b""
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode(errors="replace")


class TextReader:
    """`-F '%U %r %x %t'`, `-F '%U %t %p'`, `-F '%I %t %p'`, and `-v`, which has no times."""

    def recognises(self, head: bytes) -> float:
        lines = text.head_lines(head, 10)

        def is_message(line: str) -> bool:
            if whole := _HEX_LINE.fullmatch(line):
                return re.search(r"[A-Za-z/]", whole[4]) is not None
            timed = _TIMED_LINE.fullmatch(line := line[:_LONGEST_TOPIC])
            return (_TOPIC_AFTER_TIME.match(timed[2]) if timed else _TOPIC_FIRST.match(line)) is not None

        return 0.4 if lines and is_message(lines[0]) and sum(map(is_message, lines)) > len(lines) / 3 else 0.0

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Message]:
        clock = Clock(name, options)
        for count, (number, line) in enumerate(_entries(file, name)):
            try:
                if whole := _HEX_LINE.fullmatch(line):
                    yield Message(whole[4], bytes.fromhex(whole[3]), clock.read(whole[1], number), whole[2] == "1")
                    continue
                if stamp := re.match(_TIME + " ", line):
                    time, line = clock.read(stamp[1], number), line[stamp.end() :]
                elif options.period is not None:
                    time = count * options.period
                else:
                    raise InputError(
                        f"{name}: mosquitto_sub -v writes no times, so the log cannot be replayed as it happened; "
                        f"{_HOW_TO_RECORD}. If the messages are evenly spaced, give --period 5s"
                    )
                topic, payload = _split(line, options)
                yield Message(topic, b"" if payload == "(null)" else payload.encode(), time)
            except InputError:
                raise
            except ValueError as error:
                tally.skip("malformed", f"{name} line {number}", str(error))
        clock.finish()


def _entries(file: BinaryIO, name: str) -> Iterator[tuple[int, str]]:
    """A payload may hold line ends, so a line that starts no message belongs to the one before."""
    start, parts, size, timed = 0, list[str](), 0, False
    for number, line in enumerate(text.lines(file, name), 1):
        line = line.rstrip()
        if not parts and (not line.strip() or line.startswith(("#", "//", "```"))):
            continue
        timed = timed or (not parts and _TIMED_LINE.match(line) is not None)
        if timed:
            starts = _TIMED_LINE.match(line) is not None
        else:
            starts = (
                _TOPIC_FIRST.match(line[:_LONGEST_TOPIC]) is not None or re.match(r"[A-Za-z$]\S* ", line) is not None
            )
        if parts and (starts or size > text.LONGEST_LINE):
            yield start, "\n".join(parts).rstrip("\n")
            parts, size = [], 0
        start, size = start if parts else number, size + len(line) + 1
        parts.append(line)
    if parts:
        yield start, "\n".join(parts).rstrip("\n")


def _split(line: str, options: LogOptions) -> tuple[str, str]:
    """A topic may hold spaces too. It ends where a configured one does, or where JSON starts, or at the last space."""
    first = line.partition("\n")[0][:_LONGEST_TOPIC]
    spaces = [n for n, character in enumerate(first) if character == " "]
    if not spaces:
        raise ValueError("it has no payload after its topic")
    opening = _JSON_OPENING.search(first)
    end = next((n for n in reversed(spaces) if line[:n] in options.topics), None)
    if end is None and opening is not None:
        end = opening.start()
    if end is None:
        end = next((n for n in spaces if any(topic_matches(topic, line[:n]) for topic in options.topics)), spaces[-1])
    return line[:end], line[end + 1 :]
