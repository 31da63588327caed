"""The command that checks for alerts."""


def alerts() -> None:
    raise NotImplementedError
