"""Finds the learner that `learner =` names, ours and a third party's alike."""

from functools import cache
from typing import Any, Final

from fusion.runtime.config.fields import KeyedError
from fusion.runtime.errors import suggestion
from fusion.runtime.plugins import installed

GROUP: Final = "fusion.learners"


@cache
def load_learner(name: str) -> Any:
    """Builds the learner with no arguments. It imports numpy, so a plain level should not ask for `kalman`."""
    if name not in installed(GROUP):
        raise KeyedError(f"{name!r} is not an installed learner; {suggestion(name, installed(GROUP))}", "learner")
    try:
        return installed(GROUP)[name].load()()
    except Exception as error:  # another package's code
        raise KeyedError(f"{name!r} could not be loaded: {type(error).__name__}: {error}", "learner") from error
