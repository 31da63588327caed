"""The one exception that users are meant to see."""


class AgentlabError(ValueError):
    """A problem that the user can fix. Its message names the cause and the remedy."""
