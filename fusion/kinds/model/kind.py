"""A user's own model: their dynamics and measurements, with the engine's trust, ⊕ and handling of time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from fusion.engine.estimator import Estimator
from fusion.engine.fields import Fields, vector
from fusion.engine.spec import Estimate, require_positive
from fusion.kinds.model.readout import Readout

# The names of the state's components, in order; or each name with its unit, or `None` for no unit.
Components: TypeAlias = Sequence[str] | Mapping[str, str | None]


def _fields(components: Components | None, state: Any, spec: Estimate) -> Fields:
    from numpy import size

    count = size(state)
    if components is None:
        return vector([spec.unit] * count)
    names = [] if isinstance(components, str) else list(components)
    if not all(isinstance(name, str) and name.isidentifier() for name in names) or len(names) != count:
        raise ValueError(f'components must be {count} names, each like "level" or "flow_2", not {components!r}')
    units = list(components.values()) if isinstance(components, Mapping) else [spec.unit] * count
    if not all(isinstance(unit, str | None) for unit in units):
        raise ValueError(f"each component's unit must be text or None, unlike those of {components!r}")
    return vector(units, names)


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    """`move(state, seconds)` gives the later state, and `jacobian(state, seconds)` replaces its numerical slopes.

    `process_noise` is the covariance added in each second, or a function `(state, seconds)` for the whole of it.
    A sensor's `measures` names one of `readouts`. The functions must depend on nothing but their arguments.

    `inputs` are sensors' values that drive the motion, each with its value before any reading. With them, those three
    functions take a third argument, of the latest values by name.
    """

    name: ClassVar[str] = "model"
    initial: Any
    covariance: Any
    move: Callable[..., Any]
    process_noise: Any
    readouts: Mapping[str, Readout | Callable[..., Any]]
    jacobian: Callable[..., Any] | None = None
    inputs: Mapping[str, Any] | None = None
    components: Components | None = None

    def __post_init__(self) -> None:
        if self.inputs is not None and not isinstance(self.inputs, Mapping):
            raise ValueError('inputs must map each name to its value before any reading, such as {"valve": 0}')
        if shared := sorted(set(self.inputs or ()) & set(self.readouts)):
            raise ValueError(f"{shared[0]!r} is both an input and a readout; rename one of them")

    def fields(self, spec: Estimate) -> Fields:
        return _fields(self.components, self.initial, spec)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        from fusion.kinds.model.custom import Functions, array
        from fusion.kinds.model.estimator import ModelEstimator

        system = Functions(self.initial, self.covariance, self.move, self.jacobian, self.process_noise)
        inputs = {key: array(f"the input {key!r}", first, None).tolist() for key, first in (self.inputs or {}).items()}
        system.predict(system.initial, 0.0, 0.0, inputs)
        return ModelEstimator(name, spec, system, self.readouts, inputs)


@dataclass(frozen=True, slots=True)
class FilterPyModel:
    """A FilterPy filter as it stands before its first reading. `step` is the time for which its F and Q hold.

    With no `readouts`, every sensor reads the filter's own measurement: H or `hx`, with R.
    """

    name: ClassVar[str] = "model"
    filter: Any
    step: float | None = None
    readouts: Mapping[str, Readout | Callable[..., Any]] | None = None
    components: Components | None = None

    def __post_init__(self) -> None:
        require_positive(self, "step")

    def fields(self, spec: Estimate) -> Fields:
        return _fields(self.components, self.filter.x, spec)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        from fusion.kinds.model.custom import from_filterpy
        from fusion.kinds.model.estimator import ModelEstimator

        system = from_filterpy(self.filter, self.step)
        system.predict(system.initial, 0.0, system.step, {})
        if self.readouts is not None:
            return ModelEstimator(name, spec, system, self.readouts, {})
        own = system.readout()
        if own is None:
            raise ValueError("the filter has no H or hx; give `FilterPyModel` its `readouts`")
        return ModelEstimator(name, spec, system, {"measurement": own}, {})
