"""The one exception that users are meant to see."""

import traceback
from itertools import takewhile
from pathlib import Path


class AgentlabError(ValueError):
    """A problem that the user can fix. Its message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Show a notebook's user their own line and the message, without agentlab's frames."""
        if self.__cause__:  # it may lie in their code, as in a check or a recogniser
            return ["".join(traceback.format_exception(self))]
        frames = traceback.extract_tb(self.__traceback__)
        ours = Path(__file__).parent
        theirs = list(takewhile(lambda frame: ours not in Path(frame.filename).parents, frames))
        return [*(f"---> {frame.line}" for frame in theirs[-1:]), f"AgentlabError: {self}"]
