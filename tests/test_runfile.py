import pytest

from seedswarm.chain.genesis import Description
from seedswarm.errors import UserError
from seedswarm.objectives.loading import build
from seedswarm.objectives.local import Local
from seedswarm.runs.runfile import RunFile
from support import ROOT

TEXT = '[objective]\nuse = "sphere"\ndimensions = 5\n[strategy]\npopulation = 8\n[stop]\ngenerations = 3\n'
DESCRIPTION = Description(count=5, dtype="float64", digests={})


def read(tmp_path, data):
    (tmp_path / "run.toml").write_bytes(data)
    return RunFile.read(tmp_path / "run.toml")


@pytest.mark.parametrize(
    "text", ["\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("\n", " \t\n\n").rstrip()]
)
def test_a_file_as_editors_save_it_is_the_same_run(tmp_path, text):
    assert read(tmp_path, text.encode()).genesis(DESCRIPTION) == RunFile.parse(TEXT).genesis(DESCRIPTION)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        (b"", "objective is missing"),
        (b"#" * 2_000_000, "larger than the limit"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (TEXT.replace('"sphere"', "\u201csphere\u201d").encode(), "line 2"),
        (TEXT.replace('"sphere"', '"own.py"').encode(), "'own.py' is not an objective; choose gym"),
        (TEXT.replace('"sphere"', '"os:system"').encode(), "'os:system' is not an objective"),
        (TEXT.replace("sphere", r"C:\work\sim.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("sphere", r"C:\Users\sim.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("sphere", r"C:\temp\new.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("= 8", '= "8"').encode(), "strategy.population"),
        (TEXT.replace("population = 8", "sigma = nan").encode(), "strategy.sigma"),
        (TEXT.replace("population = 8", 'use = "adam"').encode(), "strategy.use = 'adam' is not a strategy"),
        (TEXT.replace("= 3", "= -3").encode(), "stop.generations = -3"),
        (TEXT.replace("= 5", "= 2024-01-01").encode(), "objective"),
        (TEXT.replace("[stop]", "[stpo]").encode(), "stpo is not a known key"),
        (f"{TEXT}[trust]\naudit = 2".encode(), "trust.audit = 2"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(tmp_path, data)
    assert "run.toml" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("seed = 1\n" + TEXT, "seed"),
        ('name = "other"\n' + TEXT, "name"),
        (TEXT.replace("= 5", "= 6"), "objective.dimensions"),
        (TEXT.replace("dimensions = 5", ""), "objective.dimensions"),
        (TEXT.replace("population", 'use = "vote"\npopulation'), "strategy.use"),
        (TEXT.replace("population", "learning_rate = 0.123\npopulation"), "strategy.learning_rate"),
        (TEXT + "[trust]\ncheck = false", "trust.check"),
    ],
)
def test_an_edit_is_refused_by_its_key(text, key):
    with pytest.raises(UserError, match=f"^{key} was"):
        RunFile.parse(text).check_continues(RunFile.parse(TEXT), DESCRIPTION)


def test_the_stop_and_a_spelled_out_default_are_no_edit():
    text = TEXT.replace("= 3", "= 30\nminutes = 5").replace("population", 'noise = "walsh"\npopulation')
    assert RunFile.parse(text).edits(RunFile.parse(TEXT), DESCRIPTION) == {}


def test_only_the_name_of_an_objectives_file_is_part_of_the_run():
    for use in (r"C:\work\sim.py:Name", "../work/sim.py:Name"):
        assert RunFile.parse(f"objective = {{ use = '{use}' }}").proposal.use == "sim.py:Name"
        assert Local().updated(use, {}).objective.endswith(use.removeprefix("../work/"))


def test_a_misspelt_objective_is_refused_where_it_is_built():
    run = RunFile.parse(TEXT.replace("sphere", "spere"))
    with pytest.raises(UserError, match=r"objective\.use = 'spere' is not an objective; choose gym"):
        build(run.proposal, run.local)


def test_a_local_key_that_is_not_text_is_named():
    run = RunFile.parse('objective = { use = "command", program = ["awk", "-f"] }')
    with pytest.raises(UserError, match=r"objective\.program should be text"):
        build(run.proposal, run.local)


def test_a_named_key_arrives_as_typed_and_is_not_digested(tmp_path):
    (tmp_path / "own.py").write_text(
        "class Own:\n local = named = ('model',)\n loss = 0\n"
        " def __init__(self, model): self.model = model\n def initial(self, seed): return [1.0]"
    )
    run = RunFile.parse('objective = { use = "own.py:Own", model = "a/name" }', tmp_path)
    problem = build(run.proposal, run.local)
    assert problem.objective.model.text == "a/name"
    assert set(problem.description.digests) == {"code", "start"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("class Other: pass", "has no class named Own"),
        ("class Own(:", "SyntaxError"),
        ("import no_such_module", r"ModuleNotFoundError.*own\.py, line 1"),
        ("class Own:\n def __init__(self, size): pass", "missing a required argument: 'size'"),
        ("class Own:\n def initial(self, seed): return [1.0]", "has no method `loss`"),
        ("class Own:\n loss = 0\n def initial(self, seed): return [[1.0]]", r"shape \(1, 1\)"),
        (
            "class Own:\n loss = 0\n def initial(self, seed): return [1, float('nan')]",
            "parameter 1 starts as NaN",
        ),
    ],
)
def test_a_faulty_objective_is_explained(tmp_path, source, cause):
    (tmp_path / "own.py").write_text(source)
    run = RunFile.parse('objective = { use = "own.py:Own" }', tmp_path)
    with pytest.raises(UserError, match=cause):
        build(run.proposal, run.local)


def test_only_local_keys_can_be_set():
    with pytest.raises(UserError, match="--set dimensions is not a local key"):
        build(RunFile.parse(TEXT).proposal, Local().updated(None, {"dimensions": "9"}))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_run_files_that_stop(path):
    assert RunFile.read(path).stop.model_dump(exclude_none=True)
