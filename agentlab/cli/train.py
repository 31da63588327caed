"""The command that trains a model."""


def train() -> None:
    raise NotImplementedError
