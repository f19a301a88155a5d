"""What a benchmark reports: one measurement of fusion beside its peer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Figures are text with their units, such as "4.1 s"; `result` compares them, such as "5.2 times as fast"."""

    work: str
    fusion: str
    peer: str
    result: str
    target: str
    met: bool
