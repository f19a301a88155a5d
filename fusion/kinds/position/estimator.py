"""Finds a point from its readings, tracks it while linearising holds, and finds it again when it does not."""

import math
from typing import Final

from fusion.engine.estimator import Summary
from fusion.engine.observation import Observation
from fusion.engine.record import Status
from fusion.filtering.belief import Matrix, factor
from fusion.filtering.geodesy import to_geodetic
from fusion.filtering.motion import coast, intensity_for
from fusion.filtering.tracker import Testimony
from fusion.kinds.position.fix import Fix, locate
from fusion.kinds.position.mirror import DECISIVE
from fusion.kinds.position.sources import Source, first_speed, overreach
from fusion.kinds.position.track import MOST_BIAS_SCATTER, Track
from fusion.trust import wording
from fusion.trust.shift import JUMP_RUN
from fusion.trust.witness import BELIEVED, SETTLING

# A new track is this many times less sure than its first figures, so that the readings decide and not the guess.
FIRST_WIDTH: Final = 3.0
# A sensor that was set aside helps to start a track only where the mean squared misfit is within this.
FORGIVEN_STRAIN: Final = 4.0
# Nor do any, once their noise is known, at twenty standard deviations: a track would only learn nonsense from them.
HOPELESS_STRAIN: Final = 400.0
# The last tracked speed is disbelieved beyond this multiple of the one that the readings now show.
MOST_HIDDEN_SPEED: Final = 10.0
# The objections that make a case against the track, where all are of ranges that read long.
ECHO_RUN: Final = 2 * JUMP_RUN
# A move between readings of this share of the anchors' span bends the ranges by more than a good sensor's noise.
LEAP: Final = 0.05
# Ranges that differ by this multiple of the distance between their anchors are beyond what a bias explains.
MOST_OVERREACH: Final = 2.0
CHECK_THE_LAYOUT: Final = "check each `anchor` and `unit`"


class PositionEstimator(Track):
    def learn(self, time: float, readings: list[Observation]) -> None:
        self._follow(time, readings)
        state, is_spoilt = self.now, not self.now.belief.is_intact()
        for reading in readings:
            source = self.source[reading.sensor]
            if source.was_misjudged(self.sources):
                state.witnesses[source.name] = source.meet_afresh()
                is_spoilt = is_spoilt or all(other.witness.readings <= SETTLING for other in self.sources)
        if is_spoilt:
            state.restart(self.dimensions)
            state.witnesses = {source.name: source.meet_afresh() for source in self.sources}
            state.fix = self._search(time, self._placing(self.live_sources(time)))

    def _follow(self, time: float, readings: list[Observation]) -> None:
        state = self.now
        is_after_blackout = time > state.lapses_at
        for reading in readings:
            self.note(time, reading)
        place = None
        if state.tracking:
            place = self._after_a_leap(time, readings)
            self.coast(time)
            if time >= state.audit_at:
                self.audit(time, is_fixed=place is not None)
        if not state.tracking:
            self._look(time)
            return
        testimonies: list[Testimony] = []
        for reading in readings:
            source = self.source[reading.sensor]
            if source.noted is not reading:  # a window may hold several readings of one sensor
                self.note(time, reading)
            self.hear(source, testimonies, place)
        self.combine(testimonies, state.belief, state.agility if self.learns and self.process_noise is None else None)
        if not (self.learns and state.belief.is_intact()):
            return
        if is_after_blackout and testimonies and all(testimony.weight < BELIEVED for testimony in testimonies):
            # Nothing vouches for a track that has only coasted, so a surprise is not taken for a spike.
            self._look(time)
            return
        outvoted = self.judge(time, testimonies)
        if outvoted is not None:
            state.biases.revise(self.source[outvoted], state.belief)
        if time >= state.search_at and any(testimony.witness.objections for testimony in testimonies):
            self._reconsider(time)

    def _after_a_leap(self, time: float, readings: list[Observation]) -> list[float] | None:
        """Where an instant's ranges put the point, if it moves too far in a round to linearise at a prediction."""
        if not self.learns or len(readings) <= self.dimensions:
            return None
        heard = [source for source in self.sources if source.trail.time == time and source.view.is_range]
        state, gap, least = self.now, time - self.now.time, LEAP * self.span
        may_have_leapt = gap > 0 and self.intensity() > intensity_for(least, gap)
        has_leapt = sum([source.trail.change > least for source in heard]) >= self.dimensions
        if len(heard) <= self.dimensions or not (may_have_leapt or has_leapt):
            return None
        fix = self._search(time, self._placing(heard))
        if fix is None or fix.doubt is not None or fix.spare < 1:
            return None
        if gap > 0 and not any(source.witness.knows_noise() for source in heard):
            # Leaps that the motion cannot explain would be learned as noise, and then never be noticed.
            leap = max([source.trail.change for source in heard])
            state.agility.intensity = max(state.agility.intensity, intensity_for(leap, gap))
        return fix.place

    def _placing(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if not (source.view.is_of_speed or source.witness.stuck)]

    def _look(self, time: float) -> None:
        """Searching is costly, so while the same sensors leave the place in doubt it is done once in a round."""
        state, live = self.now, self.live_sources(time)
        placing = self._placing(live)
        if state.fix and state.fix.doubt and time < state.search_at and len(placing) == len(state.fix.sensors):
            return
        state.search_at = time + self.round(placing)
        state.speed = min(state.speed, MOST_HIDDEN_SPEED * first_speed(live) or math.inf)
        self._acquire(time, self._search(time, placing), live)

    def _search(self, time: float, sources: list[Source]) -> Fix | None:
        """The place that these sensors' latest readings show. An older reading counts for less."""
        state = self.now
        sights = [
            source.sight(self.sources, state.biases.of(source, state.belief), state.speed * (time - source.trail.time))
            for source in sources
            if source.trail.values
        ]
        last = None
        if state.time > -math.inf:
            last = state.belief.mean[: self.dimensions] if state.fix is None else state.fix.place
        return locate(sights, self.bounds, last) if sights else None

    def _is_disputed(self, fix: Fix) -> bool:
        witnesses = [self.source[name].witness for name in fix.sensors]
        if fix.strain > HOPELESS_STRAIN and any(witness.readings > SETTLING for witness in witnesses):
            return True
        return fix.strain > FORGIVEN_STRAIN and any(witness.aside for witness in witnesses)

    def _acquire(self, time: float, fix: Fix | None, moving: list[Source]) -> None:
        """Starts a track if the fix is the only one and the readings give a scale. `moving` are asked for the speed."""
        state, size = self.now, self.dimensions
        if fix is not None and state.origin is not None and self.is_far(fix.place):
            # A flat map is no good so far out, so the search is made again on one that is centred there.
            self.move_origin(self.source[fix.sensors[0]].trail.point or state.origin)
            state.time = -math.inf
            fix = self._search(time, [self.source[name] for name in fix.sensors])
        state.fix, state.tracking = fix, False
        if fix is None or fix.doubt is not None or self._is_disputed(fix):
            return
        used = [self.source[name] for name in fix.sensors]
        speed, period = first_speed(moving), self.round(used)
        if not (period or speed) or not all(source.has_scale(self.sources) for source in used):
            return
        used += [source for source in self.live_sources(time) if source.view.is_of_speed and source.trail.values]
        times = sorted({source.trail.time for source in used})
        period = period or times[-1] - times[0]
        if not period:
            return
        speed = max(speed, state.speed, math.sqrt(min(factor(fix.covariance, is_given=False)[1])) / period)
        state.agility.restart(speed * speed / period / FIRST_WIDTH**2, 2 * size)

        # The fix only says where to linearise: the track starts wide, and then hears the readings themselves.
        travel = speed * (time - times[0])
        widths = [FIRST_WIDTH**2 * fix.covariance[axis][axis] + travel * travel for axis in range(size)]
        state.belief.restart(fix.place + [0.0] * size, [FIRST_WIDTH**2 * w for w in widths + [speed * speed] * size])
        state.time, state.tracking, state.fix = times[0], True, None
        state.audit_at, state.search_at, state.lapses_at = time + period, time, math.inf
        for source in used:
            source.witness.acquit()
        for moment in times:
            self.coast(moment)
            testimonies: list[Testimony] = []
            for source in used:
                if source.trail.time == moment:
                    self.hear(source, testimonies)
            for testimony in testimonies:
                for row in testimony.rows:
                    row.slack = 0.0
                testimony.variances = [variance * fix.strain for variance in testimony.variances]
            self.combine(testimonies, state.belief)
        self.coast(time)

    def _reconsider(self, time: float) -> None:
        """When many sensors keep objecting, it may be the track that is wrong. A place that suits more of them wins."""
        live = [source for source in self.live_sources(time) if not source.witness.stuck]
        placing = self._placing(live)
        objections = [source.witness.objections for source in placing]
        agreeing = [source.name for source in placing if not source.witness.objections]
        # One sensor that is known to read long, as an obstruction makes it, is no case against the track.
        excused = [s.witness.objections for s in placing if s.witness.aside and s.witness.shift() > 0]
        # Echoes make ranges long too, and often several at once.
        may_be_echoes = all(source.reads_long() for source in placing if source.witness.objections)
        needed = ECHO_RUN if may_be_echoes else JUMP_RUN
        if sum(objections) - max(excused, default=0) < needed or self.spare("", agreeing) > 0:
            return
        self.now.search_at = time + self.round(placing) / len(placing)
        fix = self._search(time, placing)
        if fix is None:
            return
        is_clear = fix.doubt is None and fix.strain < DECISIVE and (fix.spare > 0 or not agreeing)
        if (is_clear and len(fix.sensors) >= min(len(placing), len(agreeing) + 2)) or min(objections) >= JUMP_RUN:
            self._acquire(time, fix, [source for source in live if source.witness.objections > 1])
        elif any(source.witness.aside for source in placing):
            self.now.search_at = time + self.round(placing)

    def summarise(self, time: float) -> Summary | None:
        state, size = self.now, self.dimensions
        if not state.tracking:
            return None if state.fix is None else self._summarise_fix(state.fix)
        belief = state.belief
        if time > state.time:
            belief = belief.copy()
            coast(belief, size, time - state.time, self.intensity())
        covariance = [belief.covariance[axis][:size] for axis in range(size)]
        status, reason = Status.OK, None
        conflict = self._conflict(time)
        if conflict is not None:
            status, reason = Status.CONFLICT, conflict[0]
            for axis in range(size):
                covariance[axis][axis] += conflict[1]
        elif self.learns and not any(source.witness.knows_noise() for source in self.sources):
            status, reason = Status.STARTING, "the sensors' noise is still being learned"
        return self._summary(belief.mean[:size], belief.mean[size : 2 * size], covariance, status, reason)

    def _summarise_fix(self, fix: Fix) -> Summary:
        status, reason, names = Status.STARTING, "the noise and the motion are not known yet", ", ".join(fix.sensors)
        covariance = [line.copy() for line in fix.covariance]
        used = [self.source[name] for name in fix.sensors]
        if fix.doubt is not None and overreach(used) > MOST_OVERREACH:
            reason = f"the ranges of {names} differ by more than their anchors are apart; {CHECK_THE_LAYOUT}"
        elif fix.doubt is not None:
            reason = f"the readings of {names} cannot fix a position: {fix.doubt}"
        elif self._is_disputed(fix):
            status, reason = Status.CONFLICT, f"{names} disagree, and too few are left to outvote one"
            for axis, line in enumerate(covariance):
                line[axis] += max([self._discord(name) for name in fix.sensors], default=0.0)
        has_scale = all(source.view.size == 1 or source.trail.noise or source.trail.change for source in used)
        if len(used) == 1 and used[0].view.is_bearing:
            has_scale = False  # the point may be at any distance
        return self._summary(fix.place, [0.0] * self.dimensions, covariance if has_scale else None, status, reason)

    def _conflict(self, time: float) -> tuple[str, float] | None:
        """Its reason, and the squared distance by which the position may be wrong."""
        dispute = self.dispute(time)
        if dispute is not None:
            return dispute[0], max([self._discord(name) for name in dispute[1]])
        scatter = self.now.bias_scatter
        if scatter <= MOST_BIAS_SCATTER * self.span:
            return None
        reason = f"the ranges agree only with biases some {wording.size(scatter, self.unit)} apart"
        return f"{reason}; {CHECK_THE_LAYOUT}", scatter * scatter

    def _discord(self, sensor: str) -> float:
        """The squared distance by which the position is wrong if this sensor is right."""
        source = self.source[sensor]
        shift = source.witness.shift()
        if source.view.is_of_speed:
            return (shift * self.presence[sensor].period()) ** 2
        row = source.view.rows(source.trail.values, self.now.belief.mean)[0]
        return shift * shift / (sum([slope * slope for _, slope in row.slopes], 0.0) or 1.0)

    def _summary(
        self, place: list[float], velocity: list[float], covariance: Matrix | None, status: Status, reason: str | None
    ) -> Summary:
        origin = self.now.origin
        details = {
            "velocity": tuple(velocity),
            "covariance": None if covariance is None else tuple([tuple(line) for line in covariance]),
            "frame": "local" if origin is None else "geodetic",
        }
        sd = None if covariance is None else tuple([math.sqrt(max(line[i], 0.0)) for i, line in enumerate(covariance)])
        return Summary(tuple(place if origin is None else to_geodetic(place, origin)), sd, status, reason, details)
