import pytest

from seedswarm.core.chain.genesis import Description
from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.stages import edits
from support import run_text

OBJECTIVE = Description(count=40, dtype="float64", digests={})


def described(value):
    return RunFile.parse(run_text(top=f"description = {value}"))


def test_a_description_changes_neither_the_genesis_nor_the_stage():
    plain, one, other = RunFile.parse(run_text()), described('"For science"'), described('"For fun"')
    assert (plain.description, one.description) == ("", "For science")
    assert plain.genesis(OBJECTIVE) == one.genesis(OBJECTIVE)
    assert edits.between(plain, one, OBJECTIVE) == edits.between(one, other, OBJECTIVE) == []


def test_a_description_becomes_one_printable_line():
    assert described('"""\n  Für <b>\r\n  alle\\u001b[2J\n"""').description == "Für <b> alle [2J"


@pytest.mark.parametrize(("value", "cause"), [(f'"{"é" * 501}"', "1,002 bytes"), ("3", "description = 3")])
def test_a_bad_description_is_refused(value, cause):
    with pytest.raises(UserError, match=cause):
        described(value)
