"""The errors and warnings that causalbayes raises."""


class InputError(ValueError):
    """An argument cannot be used; the message names it and the remedy."""


class DataError(InputError):
    """The measurements cannot be analysed as they stand."""


class KnowledgeError(InputError):
    """Background knowledge contradicts itself or the study."""


class FileFormatError(InputError):
    """A file is damaged, ambiguous or of another kind."""


class TooLargeError(InputError):
    """A problem is past a stated size limit, or would not fit in memory."""


class UnavailableError(ValueError):
    """A result does not hold what was asked of it."""


class ModelWarning(UserWarning):
    """The data disagree with an assumption, so the result may mislead."""


class ConvergenceWarning(UserWarning):
    """A sampler stopped before its chains agreed."""


class FileWarning(UserWarning):
    """A file was read by a rule that its author may not have meant."""
