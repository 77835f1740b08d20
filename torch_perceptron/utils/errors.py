"""Errors that the user can put right. The command line prints them without a traceback."""


class InputError(ValueError):
    """Bad data, a bad file or an impossible request. The message names the cause."""


class SettingError(InputError):
    """A bad value for one setting. Each front end spells the setting's name its own way."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


def first_line(error: BaseException) -> str:
    """The gist of a library's error."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
