"""What can go wrong in an update."""


class ConfidenceError(ValueError):
    """The base of every error that this package raises."""


class OutsideDomainError(ConfidenceError):
    """A confidence is not a member of the learner's domain."""


class ShapeError(ConfidenceError):
    """An observation and a belief do not fit each other, or one of them is malformed."""


class UndefinedUpdateError(ConfidenceError):
    """The update has no result, as when two certain observations contradict each other."""


class IntegrationError(UndefinedUpdateError):
    """A flow has no limit, leaves the space of beliefs, or costs more than its budget."""


class UnsupportedError(ConfidenceError):
    """A construction needs something that the learner lacks, such as a chart or a continuum of confidences."""
