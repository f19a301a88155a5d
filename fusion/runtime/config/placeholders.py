"""Placeholders such as `{tag}` in a topic or a column, which make an entry a fleet."""

import re
from collections.abc import Mapping
from typing import Final

_PLACEHOLDER: Final = re.compile(r"\{([^\W\d]\w*)\}")


def placeholders(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values[found[1]], text)


def subscription(topic: str) -> str:
    """The MQTT filter that hears every topic of this form."""
    if "{" not in topic:
        return topic
    return "/".join("+" if _PLACEHOLDER.search(level) else level for level in topic.split("/"))


def check_topic(topic: str) -> None:
    for level in topic.split("/"):
        if len(_PLACEHOLDER.findall(level)) > 1:
            raise ValueError(f"{level!r} has two placeholders in one level of a topic; let one stand for both")


class TopicPattern:
    """Takes the placeholders' values out of a topic that matched `subscription`."""

    def __init__(self, topic: str) -> None:
        parts = enumerate(_PLACEHOLDER.split(level) for level in topic.split("/"))
        self._slots = [(index, part[0], part[1], part[2]) for index, part in parts if len(part) > 1]

    def values(self, topic: str) -> dict[str, str] | None:
        levels = topic.split("/")
        values: dict[str, str] = {}
        for index, before, name, after in self._slots:
            level = levels[index]
            if len(level) < len(before) + len(after) or not (level.startswith(before) and level.endswith(after)):
                return None
            value = level[len(before) : len(level) - len(after)]
            if values.setdefault(name, value) != value:
                return None
        return values


class ColumnPattern:
    """Takes the placeholders' values out of a column's name. The rest of the name may differ in case."""

    def __init__(self, column: str) -> None:
        expression, seen = "", set()
        for index, part in enumerate(_PLACEHOLDER.split(column)):
            if index % 2 == 0:
                expression += f"(?i:{re.escape(part)})"
            else:
                expression += f"(?P={part})" if part in seen else f"(?P<{part}>[^\x1f]+?)"
                seen.add(part)
        self._expression = re.compile(expression)

    def values(self, column: str) -> dict[str, str] | None:
        found = self._expression.fullmatch(column)
        return None if found is None else found.groupdict()
