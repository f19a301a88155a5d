"""Which counters are at fault, from their views of the total."""

from fusion.engine.record import SensorStatus
from fusion.kinds.total.comparison import AGREE, DISAGREE, View, excess, missed_by, outvoted
from fusion.kinds.total.ledger import Ledger
from fusion.trust import wording


def judge(state: Ledger, views: list[View], unit: str | None) -> None:
    """Names the counters that are stuck or drifting, or else a conflict, and clears those that agree again."""
    for view in views:
        _judge_stillness(state, view, views, unit)
    voters = [view for view in views if view.source.is_counted]
    losers = [view for view in voters if outvoted(view, voters, DISAGREE)]
    if any(not view.step and view.rise < excess(view, voters)[1] for view in losers):
        return  # its next step, or the lack of one, will tell whether it is slow or stuck
    if losers and len(losers) == len(voters):
        counts = ", ".join(f"{view.name} {wording.size(view.rise, unit)}" for view in voters)
        state.conflict = f"the counters disagree, and nothing shows which is right; they counted {counts}"
        return
    for view in losers:
        own, others = (wording.size(amount, unit) for amount in excess(view, voters))
        view.source.set_status(SensorStatus.DRIFTING, f"counted {own} while the others counted {others}")
    # Early in a round, all agree.
    if voters and not losers and state.progress(voters) >= 1 / 2:
        if not any(outvoted(view, voters, AGREE) for view in voters):
            state.conflict = None
        for view in views:
            is_open = view.source.status is not SensorStatus.STUCK and view.source.counter.broken is None
            if is_open and not outvoted(view, voters, AGREE):
                view.source.set_status(SensorStatus.OK)


def _judge_stillness(state: Ledger, view: View, views: list[View], unit: str | None) -> None:
    source = view.source
    if view.step:
        source.missed = {}
        if source.status is SensorStatus.STUCK:
            source.counter.broken = state.horizon  # it starts anew, whether or not it makes up what it missed
        return
    peers = [peer for peer in views if peer is not view and peer.source.is_counted]
    for peer in peers:
        source.missed[peer.name] = source.missed.get(peer.name, 0.0) + peer.step
    if missed := missed_by(view, peers):
        amount = wording.size(missed, unit)
        if source.status is not SensorStatus.STUCK:
            state.conflict = None
        source.set_status(SensorStatus.STUCK, f"counted nothing while the others counted {amount}")


def judge_jump(state: Ledger, view: View, sound: list[View], unit: str | None) -> None:
    counter = view.source.counter
    if not counter.jump or counter.broken is None or counter.broken > state.horizon:
        return
    if state.settled - view.value > counter.jump / 2:  # the others saw it too
        counter.fastest = max(counter.fastest, *(peer.source.counter.fastest for peer in sound))
    elif view.source.status is SensorStatus.OK and counter.jump > view.tolerance:
        size = wording.size(counter.jump, unit)
        view.source.set_status(SensorStatus.OFFSET, f"jumped by {size}, which was not counted")
