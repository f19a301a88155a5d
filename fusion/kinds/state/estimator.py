"""The belief about a state: it relaxes, the sensors are judged by one another, and a learner applies what they say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, cast

import numpy as np

from fusion.confidence import Bayes, IntegrationError, Mass, UndefinedUpdateError
from fusion.confidence.arrays import Array, distribution
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.hindsight import Hindsight
from fusion.engine.learners import default_trust
from fusion.engine.observation import Observation
from fusion.engine.plain import rename
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.kinds.state.chain import Chain, Pace
from fusion.kinds.state.diagnosis import Diagnosis
from fusion.kinds.state.evidence import Evidence, Labels, Reading
from fusion.kinds.state.health import Health
from fusion.kinds.state.hindsight import StateHindsight
from fusion.kinds.state.holders import Holders, Holds
from fusion.kinds.state.kind import State
from fusion.kinds.state.learners import Focal, StateLearner, as_focal, as_mass, betting_odds, discounted
from fusion.trust.cusum import CEILING, Cusum

# Every subset of eight states. Beyond it the smallest masses become ignorance, which bounds the cost of a reading.
MOST_FOCAL_SETS: Final = 256
# The share of the belief that is lost each time a door opens or shuts: about as many pass through as only look in.
DOOR_LOSS: Final = 0.5
# The part of equal shares that stays beside learned ones, so that weeks of an empty room do not outweigh its sensors.
PRIOR_KEPT: Final = 0.1


@dataclass(slots=True)
class StateBelief:
    probabilities: list[float]
    focal: Focal | None  # in place of the probabilities, for a learner of mass functions
    time: float = -math.inf
    failure: str | None = None  # why the last update could not be made
    pace: Pace = field(default_factory=Pace)
    health: dict[str, Health] = field(default_factory=dict)
    holds: Holds = field(default_factory=Holds)


def _from_version_1(data: Any) -> Any:
    rename(data, witnesses="health")
    return rename(data, opinion="belief", relapse="retest", others_say="others_state")


def _from_version_2(data: Any) -> Any:
    return data | {"holds": {"by_sensor": {"@map": []}, "until": {"@float": "-inf"}, "time_in": []}}


def _from_version_3(data: Any) -> Any:
    for _, hold in data["holds"]["by_sensor"]["@map"]:
        hold["missed"] = 0.0
    return data


def _explained(error: Exception) -> str:
    if isinstance(error, UndefinedUpdateError) and not isinstance(error, IntegrationError):
        return "the readings rule out each other, or every state that was held possible"
    return f"the learner could not take the readings: {type(error).__name__}: {error}"


class StateEstimator(Estimator):
    state: StateBelief

    def __init__(self, name: str, spec: Estimate, declared: State) -> None:
        super().__init__(name, spec)
        self.declared, self.states = declared, list(declared.states)
        self.learner = StateLearner(declared.learner or Bayes())
        self.chain = Chain(declared.first_probabilities(), declared.dwell)
        self.learns_pace = spec.learn and declared.dwell is None
        self.evidence: dict[str, Evidence] = {}
        usual_trust, trusts = default_trust(self.learner.learner), {}
        for sensor, settings in spec.sensors.items():
            self.evidence[sensor] = evidence = settings.measures or Labels()
            try:
                if not isinstance(evidence, Evidence):
                    raise ValueError("a state's sensor measures Labels, a Switch, a Door, Normals or Shares")
                evidence.check(self.states)
            except ValueError as error:
                raise ValueError(f"sensor {sensor}: {error}") from None
            trusts[sensor] = usual_trust if settings.trust is None else settings.trust
        self.holders = Holders(spec, self.states, self.chain.usual, self.evidence, self.member)
        if len(self.holders.doors) == len(spec.sensors):
            raise ValueError("a door only says when the state may change; add a sensor of the state itself")
        self.diagnosis = Diagnosis(spec, self.holders, trusts, usual_trust)
        self.state = self._first_belief()
        self.restored()

    def _first_belief(self) -> StateBelief:
        first, focal = self.declared.first_probabilities(), None
        if self.learner.keeps_masses:
            focal = as_focal(Mass(len(first)) if self.declared.prior is None else Mass.from_probabilities(first))
        health_of = {sensor: Health(self.chain.usual.tolist()) for sensor in self.spec.sensors}
        return StateBelief(first, focal, health=health_of)

    def unlearn(self, sensor: str) -> None:
        self.state.health.pop(sensor, None)
        self.state.holds.by_sensor.pop(sensor, None)
        if sensor in self.spec.sensors:
            self.state.health[sensor] = Health(self.chain.usual.tolist())

    def restored(self) -> None:
        self.holders.holds, self.diagnosis.health = self.state.holds, self.state.health
        if self.learner.keeps_masses != (self.state.focal is not None):  # the learner is another
            self._believe(self._carried(0.0)[0].tolist())

    def _believe(self, probabilities: list[float]) -> None:
        self.state.probabilities = probabilities
        self.state.focal = as_focal(Mass.from_probabilities(probabilities)) if self.learner.keeps_masses else None

    def method(self) -> Method:
        return Method(4, migrations={1: _from_version_1, 2: _from_version_2, 3: _from_version_3})

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        status, health = self.assess(sensor, time).status, self.state.health[sensor]
        since = None if status is SensorStatus.OK else health.outvoted.since
        return {"status": status.value, "since": since} | ({"stuck_at": health.value} if health.stuck else {})

    def hindsight(self) -> Hindsight:
        return StateHindsight(self)

    def describe_belief(self, time: float) -> Physical | None:
        chances = self._with_held(self.state.time)[0].tolist()
        return {"time": self.state.time, "probabilities": dict(zip(self.states, chances, strict=True))}

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        if belief is not None:
            self.state.time = belief["time"]
            self._believe([belief["probabilities"][name] for name in self.states])
        for sensor, known in sensors.items():
            health = self.state.health[sensor]
            if known["status"] != "ok":
                health.outvoted = Cusum(CEILING, True, known["since"])
                health.retest = Cusum() if known["status"] == "stuck" else None
            if "stuck_at" in known:
                health.value, health.unchanged_since, health.stuck = known["stuck_at"], known["since"], True

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        if isinstance(reading.value, tuple):
            return "not a state", f"{reading.value!r} is a list"
        if not isinstance(reading.value, str) and (objection := super().objection(reading)):
            return objection
        try:
            self._likelihood(reading)
        except ValueError as error:
            return "unknown label" if isinstance(reading.value, str) else "not a state", str(error)
        return None

    def _likelihood(self, reading: Observation) -> list[float]:
        value = cast(Reading, reading.value)
        likelihood = self.evidence[reading.sensor].likelihood(value, self.states, reading.sd or 0.0, self.spec.learn)
        largest = max(likelihood)
        return [chance / largest for chance in likelihood]

    def _as_learned(self, sensor: str, likelihood: list[float]) -> list[float]:
        """A learner of events needs no error rate: its confidence already softens a label."""
        if self.learner.observes != "likelihood" and self.evidence[sensor] == Labels():
            return [float(chance == 1) for chance in likelihood]
        return likelihood

    def update(self, time: float, readings: list[Observation]) -> None:
        self._wait(time)
        self.holders.end_lapsed(time)
        super().update(time, readings)
        self.holders.end_lapsed(time)
        for door in self.holders.doors:  # it keeps no estimate fresh
            self.presence[door].usable = -math.inf

    def _wait(self, time: float) -> None:
        """Judges and learns from the values that were held until now."""
        holders, diagnosis = self.holders, self.diagnosis
        last, holders.holds.until = holders.holds.until, time
        standing = holders.standing(time)
        holders.remember(standing, time, time - last)
        if not (standing and self.spec.learn):
            return
        were_sound = diagnosis.sound(time)
        diagnosis.judge_held(standing, last, time)
        sound = [sensor for sensor in standing if not diagnosis.health[sensor].is_excluded()]
        if any(diagnosis.health[sensor].is_excluded() for sensor in were_sound):
            holders.forget_shares()  # they were learned from it
        if sound and diagnosis.conflict(time)[0] is None:
            joint = self._before_held(time, np.array(self.state.probabilities))
            for sensor in sound:
                joint = joint * diagnosis.tempered(sensor, holders.teaching(sensor, time))
            if joint.sum() > 0:
                holders.learn(sound, time - last, joint / joint.sum())

    def learn(self, time: float, readings: list[Observation]) -> None:
        state, elapsed = self.state, self._elapsed(time)
        heard = [(reading, self._likelihood(reading)) for reading in readings if not self._keep(time, reading)]
        loss = self.door_loss(time)
        if loss:
            self.holders.forget_recalled()
        if self.spec.learn:
            self.diagnosis.set_opinions(time, self.relaxed(self.diagnosis.opinions(), elapsed, loss))
            self.diagnosis.judge_polled(time, heard)
        weighed = [(r.sensor, likelihood, r.trust * self.diagnosis.trust(r.sensor)) for r, likelihood in heard]
        probabilities, focal, state.failure = self._applied(weighed, *self._carried(elapsed, loss))
        state.probabilities, state.focal, state.time = probabilities.tolist(), focal, time
        if self.learns_pace:
            state.pace.learn(elapsed, np.prod([np.power(chances, t) for _, chances, t in weighed], axis=0), self.chain)

    def _keep(self, time: float, reading: Observation) -> bool:
        """Keeps the reading if it is a value to hold, and returns whether it is."""
        sensor, health = reading.sensor, self.state.health[reading.sensor]
        was_polled = not self.holders.is_holder(sensor) and self.presence[sensor].gaps > 0
        changed = self.holders.hear(time, reading)
        if not self.holders.is_holder(sensor):
            return False
        if was_polled and sensor not in self.holders.doors:  # the belief has counted its repeats
            self._believe(self.chain.usual.tolist())
        health.note(time, cast(Reading, reading.value))
        if changed:
            health.disputed = Cusum()
        return True

    def door_loss(self, time: float) -> float:
        """The share of the belief that is lost to the doors that moved at this instant."""
        return 1 - (1 - DOOR_LOSS) ** self.holders.doors_moved(time)

    def _applied(
        self, weighed: list[tuple[str, list[float], float]], probabilities: Array, focal: Focal | None
    ) -> tuple[Array, Focal | None, str | None]:
        """The belief after each sensor's likelihood at its trust; or as it was, and why."""
        evidence = [(self._as_learned(sensor, chances), trust) for sensor, chances, trust in weighed if trust > 0]
        failure = None
        try:
            if focal is None:
                probabilities = distribution(self.learner.learn(evidence, probabilities), "result")
            else:
                focal = as_focal(self.learner.learn(evidence, as_mass(focal, len(self.states))))
                probabilities = betting_odds(focal, self.chain.usual)
        except Exception as error:  # a third party's learner may raise anything
            failure = _explained(error)
        return probabilities / probabilities.sum(), focal, failure

    def _before_held(self, time: float, probabilities: Array, kept: float = 0.0) -> Array:
        """With only held values to go on, learned shares of the states stand in for a prior that nobody gave."""
        is_given = self.declared.prior is not None or isinstance(self.declared.dwell, Sequence)
        if is_given or any(m.is_present(time) and not self.holders.is_holder(m.name) for m in self.members):
            return probabilities
        joint: Array = probabilities * self.chain.faded(self.holders.shares(), kept) / self.chain.usual
        return joint / float(joint.sum())

    def _with_held(self, time: float) -> tuple[Array, Focal | None, str | None]:
        probabilities, focal = self._carried(self._elapsed(time))
        holds = self.state.holds.by_sensor
        held = [
            (s, self.holders.likelihood(s, time), holds[s].trust * self.diagnosis.trust(s))
            for s in self.holders.standing(time)
        ]
        if not held:
            return probabilities, focal, None
        return self._applied(held, self._before_held(time, probabilities, PRIOR_KEPT), focal)

    def _elapsed(self, time: float) -> float:
        return time - self.state.time if self.state.time > -math.inf else 0.0

    def relaxed(self, beliefs: Array, elapsed: float, loss: float = 0.0) -> Array:
        """After this time, and then the `loss` to doors."""
        if elapsed and self.learns_pace:
            beliefs = self.chain.faded(beliefs, self.state.pace.fading(elapsed))
        elif elapsed:
            beliefs = self.chain.relaxed(beliefs, elapsed)
        return self.chain.faded(beliefs, loss) if loss else beliefs

    def _carried(self, elapsed: float, loss: float = 0.0) -> tuple[Array, Focal | None]:
        if self.state.focal is None:
            return self.relaxed(np.array(self.state.probabilities), elapsed, loss), None
        losses = -np.expm1(-self.chain.rates * elapsed) + (self.state.pace.fading(elapsed) if self.learns_pace else 0.0)
        focal = discounted(self.state.focal, losses + loss * (1 - losses), MOST_FOCAL_SETS)
        return betting_odds(focal, self.chain.usual), focal

    def summarise(self, time: float) -> Summary | None:
        if self.state.time == -math.inf or not any(self.holders.has_a_say(member, time) for member in self.members):
            return None
        elapsed, doubt, size = self._elapsed(time), self.declared.doubt, len(self.states)
        probabilities, focal, failure = self._with_held(time)
        failure = self.state.failure or failure
        reason, disputing = (failure, []) if failure else self.diagnosis.conflict(time)
        lowest = highest = probabilities
        if disputing:
            # Counting readings would let the faster sensor win a dispute that nothing settles.
            beliefs = self.relaxed(np.array([self.state.health[sensor].belief for sensor in disputing]), elapsed)
            probabilities = np.average(beliefs, axis=0, weights=[self.diagnosis.vote(sensor) for sensor in disputing])
            lowest, highest = beliefs.min(axis=0), beliefs.max(axis=0)
        elif focal is not None:
            lowest, highest = np.zeros(size), np.zeros(size)
            for members, share in focal:
                highest[members] += share
                lowest[members] += share if len(members) == 1 else 0.0
        details = {"probabilities": self.chain.faded(probabilities, doubt)}
        if focal is not None:
            details |= {"belief": (1 - doubt) * lowest, "plausibility": (1 - doubt) * highest + doubt}
        value = self.states[int(details["probabilities"].argmax())]
        named = {key: dict(zip(self.states, row.clip(0, 1).tolist(), strict=True)) for key, row in details.items()}
        return Summary(value, None, Status.OK if reason is None else Status.CONFLICT, reason, named)

    def assess(self, sensor: str, time: float) -> SensorReport:
        return self.diagnosis.report(sensor, time)
