"""The command that receives live traces."""


def receive() -> None:
    raise NotImplementedError
