"""MQTT topic filters, and an index that finds those matching a topic without trying each."""

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


def topic_matches(pattern: str, topic: str) -> bool:
    """MQTT's rule: + is any one level, and # is the rest."""
    wanted, levels = pattern.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(w in ("+", level) for w, level in zip(wanted, levels, strict=True))


def unshared(pattern: str) -> str:
    """The filter within `$share/GROUP/FILTER`, and any other as it is."""
    parts = pattern.split("/", 2)
    return parts[2] if len(parts) == 3 and parts[0] == "$share" and parts[2] else pattern


class TopicIndex(Generic[Item]):
    """Filters with no wildcard are in a table, which is a third of the size of a tree."""

    def __init__(self) -> None:
        self.exact: dict[str, list[Item]] = {}
        self._wild: _Tree[Item] = _Tree()
        self._exact_tree: _Tree[Item] | None = None  # made only if a wildcard must be compared with them

    def add(self, pattern: str, item: Item) -> None:
        if _is_wild(pattern):
            self._wild.add(pattern, item)
        else:
            self.exact.setdefault(pattern, []).append(item)
            self._exact_tree = None

    def matching(self, topic: str) -> list[Item]:
        """The items whose filter matches a topic. Given a filter, those whose filter matches all that it does."""
        return [*(self._wild.matching(topic) if self._wild.children else ()), *self.exact.get(topic, ())]

    def overlapping(self, pattern: str) -> list[Item]:
        """The items whose filter shares some topic with a pattern."""
        found = self._wild.overlapping(pattern) if self._wild.children else []
        if not _is_wild(pattern):
            return [*found, *self.exact.get(pattern, ())]
        if self._exact_tree is None:
            self._exact_tree = _Tree()
            for topic, items in self.exact.items():
                for item in items:
                    self._exact_tree.add(topic, item)
        return found + self._exact_tree.overlapping(pattern)


def _is_wild(pattern: str) -> bool:
    return "+" in pattern or "#" in pattern


class _Tree(Generic[Item]):
    """Filters with one level at each node."""

    __slots__ = ("_items", "children")

    def __init__(self) -> None:
        self.children: dict[str, _Tree[Item]] = {}
        self._items: list[Item] = []

    def add(self, pattern: str, item: Item) -> None:
        node = self
        for level in pattern.split("/"):
            if level not in node.children:
                node.children[level] = _Tree()
            node = node.children[level]
        node._items.append(item)

    def matching(self, topic: str) -> list[Item]:
        found: list[Item] = []
        nodes = [self]
        wild = not topic.startswith("$")
        for level in topic.split("/"):
            deeper = []
            for node in nodes:
                children = node.children
                if wild and "#" in children:
                    found += children["#"]._items
                if wild and level != "#" and "+" in children:
                    deeper.append(children["+"])
                if level in children and level not in ("+", "#"):
                    deeper.append(children[level])
            if not deeper:
                return found
            nodes, wild = deeper, True
        for node in nodes:
            found += node._items
            if "#" in node.children:
                found += node.children["#"]._items
        return found

    def overlapping(self, pattern: str) -> list[Item]:
        found: list[Item] = []
        nodes = [self]
        for level in pattern.split("/"):
            if level == "#":
                return found + [item for node in nodes for item in node._all()]
            found += [item for node in nodes if "#" in node.children for item in node.children["#"]._items]
            nodes = [
                node.children[name]
                for node in nodes
                for name in (node.children if level == "+" else (level, "+"))
                if name != "#" and name in node.children
            ]
        ends = nodes + [node.children["#"] for node in nodes if "#" in node.children]
        return found + [item for node in ends for item in node._items]

    def _all(self) -> list[Item]:
        return self._items + [item for child in self.children.values() for item in child._all()]


def index_of(patterns: Iterable[str]) -> TopicIndex[str]:
    index: TopicIndex[str] = TopicIndex()
    for pattern in patterns:
        index.add(pattern, pattern)
    return index


def without_covered(patterns: Iterable[str]) -> list[str]:
    """Leaves out each filter that another covers: a broker may send a message once for every filter that it matches."""
    distinct = list(dict.fromkeys(patterns))
    if not any(map(_is_wild, distinct)):
        return distinct
    index = index_of(distinct)
    return [pattern for pattern in distinct if index.matching(pattern) == [pattern]]


def with_overlap(patterns: Sequence[str]) -> list[str]:
    """Those of some distinct filters that may share a topic with another."""
    if not any(map(_is_wild, patterns)):
        return []
    index = index_of(patterns)
    return [pattern for pattern in patterns if len(index.overlapping(pattern)) > 1]
