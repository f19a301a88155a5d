"""Finds a point from its readings, tracks it while linearising holds, and finds it again when it does not."""

import math
from typing import Any, Final

from fusion.engine.estimator import Summary
from fusion.engine.observation import Observation
from fusion.engine.record import Status
from fusion.filtering.belief import Belief, Matrix, factor
from fusion.filtering.constant_velocity import intensity_for
from fusion.filtering.geodesy import to_geodetic
from fusion.filtering.innovation import Innovation, Reading
from fusion.filtering.motion import Inputs
from fusion.kinds.position.fix import Fix, locate
from fusion.kinds.position.mirror import DECISIVE
from fusion.kinds.position.sources import Source, first_speed, overreach
from fusion.kinds.position.track import MOST_BIAS_SCATTER, NO_INPUTS, Track
from fusion.trust import wording
from fusion.trust.health import INLIER, SETTLING
from fusion.trust.shift import JUMP_RUN

# A new track is this many times less sure than its first figures, so that the readings decide and not the guess.
FIRST_WIDTH: Final = 3.0
# A sensor that was excluded helps to start a track only where the mean squared misfit is within this.
FORGIVEN_CHI_SQUARE: Final = 4.0
# No track starts from a misfit of twenty standard deviations, once the noise is known: it would learn nonsense.
HOPELESS_CHI_SQUARE: Final = 400.0
# The last tracked speed is disbelieved beyond this multiple of the one that the readings now show.
MOST_HIDDEN_SPEED: Final = 10.0
# The outliers in a row, over all sensors, that prompt a search where all are of ranges that read long.
ECHO_RUN: Final = 2 * JUMP_RUN
# A move between readings of this share of the anchors' span bends the ranges by more than a good sensor's noise.
LEAP: Final = 0.05
# Ranges that differ by this multiple of the distance between their anchors are beyond what a bias explains.
MOST_OVERREACH: Final = 2.0
CHECK_THE_LAYOUT: Final = "check each `anchor` and `unit`"


class PositionEstimator(Track):
    def learn(self, time: float, readings: list[Observation]) -> None:
        self.learn_from_fixes(time, readings, NO_INPUTS)

    def learn_from_fixes(self, time: float, readings: list[Observation], inputs: Inputs) -> None:
        self._follow(time, readings, inputs)
        state, is_spoilt = self.now, not self.now.filter.belief.is_intact()
        for reading in readings:
            source = self.source[reading.sensor]
            if source.noise_was_overestimated(self.sources):
                state.health[source.name] = source.new_health()
                is_spoilt = is_spoilt or all(other.health.readings <= SETTLING for other in self.sources)
        if is_spoilt:
            self.restart()
            self.now.fix = self._search(time, self._placing(self.live_sources(time)))

    def _follow(self, time: float, readings: list[Observation], inputs: Inputs) -> None:
        state = self.now
        is_after_blackout = time > state.lapses_at and not self.is_driven()
        for reading in readings:
            self.note(time, reading)
        place = None
        if state.tracking:
            place = self._after_a_leap(time, readings)
            self.loop.predict(time, inputs)
            if time >= state.check_at:
                self.check_geometry(time, is_fixed=place is not None)
        if not state.tracking:
            self._look(time)
            return
        measured: list[Reading] = []
        for reading in readings:
            source = self.source[reading.sensor]
            if source.noted is not reading:  # a window may hold several readings of one sensor
                self.note(time, reading)
            self.add_reading(source, measured, place)
        innovations = self.loop.update(measured)
        if not (self.learns and state.filter.belief.is_intact()):
            return
        if is_after_blackout and innovations and all(innovation.weight < INLIER for innovation in innovations):
            # No reading has confirmed the track since the blackout, so an outlier is not taken for a spike.
            self._look(time)
            return
        excluded = self.learn_trust(time, innovations)
        if excluded is not None:
            state.biases.revise(self.source[excluded], state.filter.belief)
        if time >= state.search_at and any(state.health[each.sensor].outlier_run for each in innovations):
            self._search_again(time)

    def learn_trust(self, time: float, innovations: list[Innovation]) -> str | None:
        """Returns a sensor that has just been excluded."""
        return self.trust.learn(time, innovations)

    def _after_a_leap(self, time: float, readings: list[Observation]) -> list[float] | None:
        """Where an instant's ranges put the point, if it moves too far in a round to linearise at a prediction."""
        if not self.learns or len(readings) <= self.dimensions or self.is_driven():
            return None
        heard = [source for source in self.sources if source.latest.time == time and source.view.is_range]
        state, gap, least = self.now, time - self.now.filter.time, LEAP * self.anchors.span
        may_have_leapt = gap > 0 and self.motion.intensity() > intensity_for(least, gap)
        has_leapt = sum([source.latest.change > least for source in heard]) >= self.dimensions
        if len(heard) <= self.dimensions or not (may_have_leapt or has_leapt):
            return None
        fix = self._search(time, self._placing(heard))
        if fix is None or fix.ambiguity is not None or fix.spare < 1:
            return None
        if gap > 0 and not any(source.health.knows_noise() for source in heard):
            # Leaps that the motion cannot explain would be learned as noise, and then never be noticed.
            leap = max([source.latest.change for source in heard])
            state.process_noise.intensity = max(state.process_noise.intensity, intensity_for(leap, gap))
        return fix.place

    def _placing(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if not (source.view.is_of_speed or source.health.stuck)]

    def _look(self, time: float) -> None:
        """Searching is costly, so while the same sensors leave the place ambiguous it is done once in a round."""
        state, live = self.now, self.live_sources(time)
        placing = self._placing(live)
        if state.fix and state.fix.ambiguity and time < state.search_at and len(placing) == len(state.fix.sensors):
            return
        state.search_at = time + self.round(placing)
        state.speed = min(state.speed, MOST_HIDDEN_SPEED * first_speed(live) or math.inf)
        self._acquire(time, self._search(time, placing), live)

    def _search(self, time: float, sources: list[Source]) -> Fix | None:
        """The place that these sensors' latest readings show. An older reading counts for less."""
        state, belief = self.now, self.now.filter.belief
        sights = [
            source.sight(
                self.sources,
                state.biases.of(source, belief),
                state.biases.gain(source, belief),
                state.speed * (time - source.latest.time),
            )
            for source in sources
            if source.latest.values and self.has_zero(source)
        ]
        last = None
        if state.filter.time > -math.inf:
            last = state.filter.belief.mean[: self.dimensions] if state.fix is None else state.fix.place
        return locate(sights, self.bounds, last) if sights else None

    def _is_disputed(self, fix: Fix) -> bool:
        health = [self.source[name].health for name in fix.sensors]
        if fix.chi_square > HOPELESS_CHI_SQUARE and any(health.readings > SETTLING for health in health):
            return True
        return fix.chi_square > FORGIVEN_CHI_SQUARE and any(health.excluded for health in health)

    def _acquire(self, time: float, fix: Fix | None, moving: list[Source]) -> None:
        """Starts a track if the fix is the only one and the readings give a scale. `moving` are asked for the speed."""
        state, size = self.now, self.dimensions
        if fix is not None and state.origin is not None and self.is_far(fix.place):
            # A flat map is no good so far out, so the search is made again on one that is centred there.
            self.move_origin(self.source[fix.sensors[0]].latest.point or state.origin)
            state.filter.time = -math.inf
            fix = self._search(time, [self.source[name] for name in fix.sensors])
        state.fix, state.tracking = fix, False
        if fix is None or fix.ambiguity is not None or self._is_disputed(fix):
            return
        used = [self.source[name] for name in fix.sensors]
        speed, period = first_speed(moving), self.round(used)
        if not (period or speed) or not all(source.has_scale(self.sources) for source in used):
            return
        used += [source for source in self.live_sources(time) if source.view.is_of_speed and source.latest.values]
        times = sorted({source.latest.time for source in used})
        period = period or times[-1] - times[0]
        if not period:
            return
        speed = max(speed, state.speed, math.sqrt(min(factor(fix.covariance, is_given=False)[1])) / period)
        state.process_noise.restart(speed * speed / period / FIRST_WIDTH**2, 2 * size)

        # The fix only says where to linearise: the track starts wide, and then hears the readings themselves.
        travel = speed * (time - times[0])
        widths = [FIRST_WIDTH**2 * fix.covariance[axis][axis] + travel * travel for axis in range(size)]
        state.filter.belief.restart(
            fix.place + [0.0] * size, [FIRST_WIDTH**2 * w for w in widths + [speed * speed] * size]
        )
        self.loop.start(times[0], state.filter.belief)
        state.tracking, state.fix, self.found = True, None, self.found + 1
        state.check_at, state.search_at, state.lapses_at = time + period, time, math.inf
        for source in used:
            source.health.reset_tests()
        for moment in times:
            self.loop.predict(moment, NO_INPUTS)
            measured: list[Reading] = []
            for source in used:
                if source.latest.time == moment:
                    self.add_reading(source, measured)
            innovations = self.loop.innovations(measured)
            for innovation in innovations:
                for row in innovation.rows:
                    row.nonlinearity = 0.0
                innovation.noises = [noise * fix.chi_square for noise in innovation.noises]
            self.loop.correct(innovations, teaches_motion=False)
        self.loop.predict(time, NO_INPUTS)

    def _search_again(self, time: float) -> None:
        """After runs of outliers, it may be the track that is wrong. A place that suits more of them wins."""
        live = [source for source in self.live_sources(time) if not source.health.stuck]
        placing = self._placing(live)
        runs = [source.health.outlier_run for source in placing]
        agreeing = [source.name for source in placing if not source.health.outlier_run]
        # One sensor that is known to read long, as an obstruction makes it, is no evidence against the track.
        obstructed = [s.health.outlier_run for s in placing if s.health.excluded and s.health.shift() > 0]
        # Echoes make ranges long too, and often several at once.
        may_be_echoes = all(source.reads_long() for source in placing if source.health.outlier_run)
        needed = ECHO_RUN if may_be_echoes else JUMP_RUN
        if sum(runs) - max(obstructed, default=0) < needed or self.trust.redundancy("", agreeing) > 0:
            return
        self.now.search_at = time + self.round(placing) / len(placing)
        fix = self._search(time, placing)
        if fix is None:
            return
        is_clear = fix.ambiguity is None and fix.chi_square < DECISIVE and (fix.spare > 0 or not agreeing)
        if (is_clear and len(fix.sensors) >= min(len(placing), len(agreeing) + 2)) or min(runs) >= JUMP_RUN:
            self._acquire(time, fix, [source for source in live if source.health.outlier_run > 1])
        elif any(source.health.excluded for source in placing):
            self.now.search_at = time + self.round(placing)

    def summarise(self, time: float) -> Summary | None:
        return self.summarise_with(time, NO_INPUTS)

    def summarise_with(self, time: float, inputs: Inputs) -> Summary | None:
        state, size = self.now, self.dimensions
        if not state.tracking:
            return self._summarise_fix(state.fix) if state.fix is not None else self._waiting(time)
        belief = self.loop.forecast(time, inputs)
        covariance = self.place_covariance(belief)
        status, reason = Status.OK, None
        conflict = self._conflict(time)
        if conflict is not None:
            status, reason = Status.CONFLICT, conflict[0]
            for axis in range(size):
                covariance[axis][axis] += conflict[1]
        elif self.learns and not any(source.health.knows_noise() for source in self.sources):
            status, reason = Status.STARTING, "the sensors' noise is still being learned"
        return self._summary(belief.mean[:size], belief, covariance, status, reason)

    def _waiting(self, time: float) -> Summary | None:
        for source in self.live_sources(time):
            if source.datum is not None:
                return Summary(None, None, Status.STARTING, f"{source.name} takes its zero from {source.datum.name}")
        return None

    def _summarise_fix(self, fix: Fix) -> Summary:
        status, reason, names = Status.STARTING, "the noise and the motion are not known yet", ", ".join(fix.sensors)
        covariance = [line.copy() for line in fix.covariance]
        used = [self.source[name] for name in fix.sensors]
        if fix.ambiguity is not None and overreach(used) > MOST_OVERREACH:
            reason = f"the ranges of {names} differ by more than their anchors are apart; {CHECK_THE_LAYOUT}"
        elif fix.ambiguity is not None:
            reason = f"the readings of {names} cannot fix a position: {fix.ambiguity}"
        elif self._is_disputed(fix):
            status, reason = Status.CONFLICT, f"{names} disagree, and too few are left to outvote one"
            for axis, line in enumerate(covariance):
                line[axis] += max([self._disagreement(name) for name in fix.sensors], default=0.0)
        has_scale = all(not source.view.is_direct or source.latest.noise or source.latest.change for source in used)
        if len(used) == 1 and used[0].view.is_bearing:
            has_scale = False  # the point may be at any distance
        return self._summary(fix.place, None, covariance if has_scale else None, status, reason)

    def _conflict(self, time: float) -> tuple[str, float] | None:
        """Its reason, and the squared distance by which the position may be wrong."""
        dispute = self.trust.dispute(time)
        if dispute is not None:
            return dispute[0], max([self._disagreement(name) for name in dispute[1]])
        scatter = self.now.bias_scatter
        if scatter <= MOST_BIAS_SCATTER * self.anchors.span:
            return None
        reason = f"the ranges agree only with biases some {wording.size(scatter, self.unit)} apart"
        return f"{reason}; {CHECK_THE_LAYOUT}", scatter * scatter

    def _disagreement(self, sensor: str) -> float:
        """The squared distance by which the position is wrong if this sensor is right."""
        source = self.source[sensor]
        shift = source.health.shift()
        if source.view.is_of_speed:
            return (shift * self.member[sensor].presence.period()) ** 2
        row = source.view.rows(source.latest.values, self.now.filter.belief.mean)[0]
        return shift * shift / (sum([slope * slope for _, slope in row.slopes], 0.0) or 1.0)

    def _summary(
        self, place: list[float], belief: Belief | None, covariance: Matrix | None, status: Status, reason: str | None
    ) -> Summary:
        origin = self.now.origin
        details = self.details(belief, covariance)
        sd = None if covariance is None else tuple([math.sqrt(max(line[i], 0.0)) for i, line in enumerate(covariance)])
        return Summary(tuple(place if origin is None else to_geodetic(place, origin)), sd, status, reason, details)

    def details(self, belief: Belief | None, covariance: Matrix | None) -> dict[str, Any]:
        size = self.dimensions
        return {
            "velocity": tuple([0.0] * size if belief is None else belief.mean[size : 2 * size]),
            "covariance": None if covariance is None else tuple([tuple(line) for line in covariance]),
            "frame": "local" if self.now.origin is None else "geodetic",
        }
