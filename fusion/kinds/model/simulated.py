"""A user's own model. The truth is drawn from the model itself, and the baseline is its filter with no trust."""

from dataclasses import replace
from typing import Any

import numpy as np

from fusion.engine.observation import Observation
from fusion.filtering.belief import Belief
from fusion.kinds.model.estimator import ModelEstimator
from fusion.kinds.model.readout import ModelError
from fusion.runtime.errors import InputError
from fusion.simulation.scenario import Scenario
from fusion.simulation.signals import Array
from fusion.simulation.subject import Subject, stacked

# An unscented filter cannot start from certainty, so each step starts from this share of the first covariance.
_ALL_BUT_CERTAIN = 1e-18


class ModelScenario(Scenario):
    truth_key = None


class Simulated(Subject):
    scenario_class = ModelScenario

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        spec = replace(self.estimate.to_engine(), learn=False)
        self.textbook: ModelEstimator = self.estimate.engine_kind().estimator(scenario.name, spec)

    def truth(self, times: Array, rng: np.random.Generator) -> Array:
        """Each input stays at its first value."""
        system, inputs = self.textbook.system, self.textbook.first_inputs
        system.began = 0.0
        belief, states = system.initial, []
        certain = (_ALL_BUT_CERTAIN * np.array(belief.covariance)).tolist()
        elapsed = (times - times[0]).tolist()
        for since, until in zip(elapsed, [*elapsed[1:], elapsed[-1]], strict=True):
            states.append(rng.multivariate_normal(belief.mean, belief.covariance, method="eigh"))
            try:
                belief = system.predict(Belief(states[-1].tolist(), certain), since, until, inputs)
            except ModelError as error:
                raise InputError(f"the model failed after {since:g} s: {error}") from None
        return np.array(states)

    def read(self, sensor: str, times: Array, truth: Array, ticks: Any, rng: np.random.Generator) -> Array:
        model, units = self.textbook, self.estimate.units(sensor)
        if view := model.views.get(sensor):
            exact = np.array([model.system.read(view.name, view.readout, state) for state in truth[ticks]])
            exact = exact.reshape(len(ticks), view.size)
        else:
            exact = np.tile(model.first_inputs[model.supplies[sensor]], (len(ticks), 1))
        exact = (exact - units.offset) / units.scale
        return self.scenario.sensors[sensor].read(times[ticks], exact[:, 0] if exact.shape[1] == 1 else exact, rng)

    def baselines(self, times: Array, truth: Array, readings: dict[str, Array], first_scored: int) -> dict[str, Array]:
        """It is told each sensor's healthy noise, and believes every reading."""
        answers = []
        for tick, time in enumerate(times.tolist()):
            heard = []
            for name, values in readings.items():
                units, noise = self.estimate.units(name), self.scenario.sensors[name].noise
                if not np.isnan(values[tick]).any():
                    value = tuple(np.ravel(values[tick] * units.scale + units.offset).tolist())
                    heard.append(Observation(name, value, time, noise * units.scale))
            self.textbook.update(time, heard)
            summary = self.textbook.summarise(time)
            answers.append(summary and summary.value)
        return {"kalman": stacked(answers, truth.shape[1:])}
