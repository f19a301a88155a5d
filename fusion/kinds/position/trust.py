"""How far a position's sensors can check each other."""

from fusion.engine.member import Member
from fusion.filtering.innovation import Innovation
from fusion.filtering.learned_trust import LearnedTrust
from fusion.kinds.position.sources import Source


class GeometricTrust(LearnedTrust):
    """Sensors check each other as far as they give more numbers than a place has."""

    def __init__(self, members: list[Member], sources: list[Source], learns: bool) -> None:
        super().__init__(members, {source.name: source.declared for source in sources}, learns)
        self.views = {source.name: source.view for source in sources}
        self.dimensions = sources[0].view.dimensions

    def redundancy(self, sensor: str, others: list[str]) -> int:
        views = [self.views[name] for name in others if name != sensor]
        return sum([view.size for view in views if not view.is_of_speed]) - self.dimensions

    def accept_move(self, time: float, innovations: list[Innovation]) -> list[Innovation]:
        """Never: ranges linearised at a wrong place mislead however wide the belief, so the point is searched for."""
        return []
