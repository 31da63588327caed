import pytest

import agentlab as al


def test_a_notebook_shows_a_mistake_as_the_users_line_and_one_sentence(tmp_path):
    with pytest.raises(al.AgentlabError) as raised:
        al.Workspace(tmp_path / "missing", create=False)
    line, message = raised.value._render_traceback_()
    assert line == '---> al.Workspace(tmp_path / "missing", create=False)'
    assert message.startswith("AgentlabError: There is no workspace")


def test_a_notebook_still_shows_what_caused_an_error():
    error = al.AgentlabError("The check cannot run.")
    error.__cause__ = KeyError("amount")
    assert "KeyError: 'amount'" in error._render_traceback_()[0]
