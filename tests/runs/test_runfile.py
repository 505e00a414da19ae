import tomllib

import pytest

from seedswarm.core.chain.genesis import Description
from seedswarm.core.errors import UserError
from seedswarm.objectives.local import Local
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.util.toml import parse_toml
from seedswarm_coordinator.stages import edits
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
        (
            TEXT.replace('"sphere"', "“sphere”").encode(),
            "line 2, `use = “sphere”`: invalid value, at a left double quotation mark; write text in straight",
        ),
        (f"{TEXT}[trust]\ncheck = False".encode(), "line 9, `check = False`.* true and false in lower case"),
        (f"{TEXT}generations = 4".encode(), "line 8, `generations = 4`.* give each key .* once"),
        (f"{TEXT}loss = [1,\n\n".encode(), r"line 8, `loss = \[1,`"),
        (f"a = \x1b[2J\n{TEXT}".encode(), r"line 1, `a = \[2J`"),
        *(
            (
                f"seed = {start}{'9' * 5000}\n{TEXT}".encode(),
                r"line 1, `seed = .{73}\.\.\.`: a number has over",
            )
            for start in ("", "-", "0x")
        ),
        *(
            (f"{TEXT}{form.format(part * 100_000)}".encode(), "line 8.*a key has over 32 parts")
            for form, part in (("{}a = 1", "a."), ("[{}a]", '"a" . '), ("b = {{ {}a = 1 }}", "'#'."))
        ),
        (TEXT.replace("= 3", "= 2.5").encode(), "stop.generations = 2.5: input should be a valid integer"),
        (f"seed = 1e17\n{TEXT}".encode(), "seed = 1e.17: input should be a valid integer"),
        (TEXT.replace('"sphere"', '"own.py"').encode(), "'own.py' is not an objective; choose gym"),
        (TEXT.replace('"sphere"', '"os:system"').encode(), "'os:system' is not an objective"),
        (TEXT.replace("sphere", r"C:\work\sim.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("sphere", r"C:\Users\sim.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("sphere", r"C:\temp\new.py:Name").encode(), "Windows path in 'single quotes'"),
        (TEXT.replace("= 8", '= "8"').encode(), "strategy.population"),
        (TEXT.replace("population = 8", "sigma = nan").encode(), "strategy.sigma"),
        (TEXT.replace("population = 8", "restarts = 2").encode(), "restarts is a key of cma, so name the"),
        (TEXT.replace("population = 8", 'use = "adam"').encode(), "strategy.use = 'adam' is not a strategy"),
        (TEXT.replace("= 3", "= -3").encode(), "stop.generations = -3"),
        (TEXT.replace("= 5", "= 2024-01-01").encode(), "objective"),
        (TEXT.replace("[stop]", "[stpo]").encode(), "stpo is not a known key"),
        (TEXT.replace("[stop]", "[stop]\nstart = 'x.npy'").encode(), "move `start` above the first"),
        (f"{TEXT}[trust]\naudit = 2".encode(), "trust.audit = 2"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "file",
)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(tmp_path, data)
    assert "run.toml" in str(error.value)
    assert "\n" not in str(error.value)


def test_a_whole_number_may_have_an_exponent():
    run = RunFile.parse(TEXT.replace("= 5", "= 5e1").replace("= 8", "= 8.0") + "evaluations = 1e6")
    assert repr((run.stop.evaluations, run.strategy.population)) == "(1000000, 8)"
    assert build(run.proposal, run.local).description.count == 50


@pytest.mark.parametrize("form", ["# {}", 'a = "\\" {}"', "a = ' {}'", 'a = """"\n{}""""', "a = '''\n{}'''"])
def test_comments_and_text_may_hold_what_keys_and_numbers_may_not(form):
    text = form.format("a." * 40 + " " + "9" * 2000)
    assert parse_toml(text) == tomllib.loads(text)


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
def test_an_edit_is_named_by_its_key(text, key):
    (edit,) = edits.between(RunFile.parse(TEXT), RunFile.parse(text), DESCRIPTION)
    assert edit.startswith(f"{key} was")


def test_the_stop_and_a_spelled_out_default_are_no_edit():
    text = TEXT.replace("= 3", "= 30\nminutes = 5").replace("population", 'noise = "walsh"\npopulation')
    assert edits.between(RunFile.parse(TEXT), RunFile.parse(text), DESCRIPTION) == []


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
