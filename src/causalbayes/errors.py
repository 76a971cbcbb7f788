"""The errors and warnings that causalbayes raises."""


class _Message(Exception):
    """A fault and its remedy, kept apart so that the command line can word the remedy by `code`.

    The text then names no argument of Python's; only the remedy does.
    """

    def __init__(self, text: str, *, code: str = "", remedy: str = "") -> None:
        super().__init__(f"{text} {remedy}" if remedy else text)
        self.text, self.code, self.remedy = text, code, remedy


class InputError(_Message, ValueError):
    """An argument cannot be used; the message names it and the remedy."""


class DataError(InputError):
    """The measurements cannot be analysed as they stand."""


class KnowledgeError(InputError):
    """Background knowledge contradicts itself or the study."""


class FileFormatError(InputError):
    """A file is damaged, ambiguous or of another kind."""


class TooLargeError(InputError):
    """A problem is past a stated size limit, or would not fit in memory."""


class UnavailableError(_Message, ValueError):
    """A result does not hold what was asked of it."""


class ModelWarning(_Message, UserWarning):
    """The data disagree with an assumption, so the result may mislead."""


class ConvergenceWarning(_Message, UserWarning):
    """A sampler stopped before its chains agreed."""


class FileWarning(_Message, UserWarning):
    """A file was read by a rule that its author may not have meant."""
