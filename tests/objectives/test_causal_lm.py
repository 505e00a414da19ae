import json
import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import seedswarm
from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.causal_lm import likelihood
from seedswarm.objectives.data import jsonl
from seedswarm.objectives.local import Local
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm_cli import export
from seedswarm_cli.selection import Selection
from support import ROOT, run_text

TICKETS = (ROOT / "examples/lm/tickets.jsonl").read_text()
PAIRS = [json.loads(line) for line in TICKETS.splitlines()]
TEMPLATE = "{% for message in messages %}{{ message.content }} {% endfor %}Team:"

torch.set_num_threads(1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A random GPT-2 whose tokens are the words of the tickets."""
    folder, words = (
        tmp_path_factory.mktemp("tiny"),
        tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="?")),
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["<end>", "?"], show_progress=False)
    words.train_from_iterator([pair["prompt"] + pair["completion"] for pair in PAIRS], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    sizes = {"vocab_size": len(tokenizer), "n_positions": 16, "n_embd": 8, "n_layer": 1, "n_head": 2}
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    ).save_pretrained(folder)
    return folder


@pytest.fixture
def run_of(tiny, tmp_path):
    def run_of(data=TICKETS, keys="batch = 4", model=tiny):
        (tmp_path / "data.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
        objective = f'use = "causal_lm", model = {json.dumps(str(model))}, data = "data.jsonl", {keys}'
        return RunFile.parse(run_text(30, "population = 16, learning_rate = 0.05", objective), tmp_path)

    return run_of


def problem_of(run):
    return build(run.proposal, run.local)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_fine_tuning_gives_a_model_that_rebuilds_and_that_transformers_loads(run_of, tiny, tmp_path):
    run = run_of()
    solo = InProcessRun.of(run).run(run.stop)
    objective, trained = solo.problem.objective, solo.parameters.current()
    assert objective.report(trained)["loss"] < 0.7 * objective.report(solo.problem.space.start)["loss"]

    genesis = run.genesis(solo.problem.description)
    assert not {"model", "data"} & set(genesis.contents.keys)
    model = SeedsFile.of_steps(genesis, [record.step for record in solo.records], solo.search.head)
    model.save(tmp_path / "m.seeds")
    local = {"model": str(tiny), "data": str(tmp_path / "data.jsonl")}
    assert seedswarm.load(tmp_path / "m.seeds", local=local).tobytes() == trained.tobytes()

    export.export(Selection(model, Rebuilder(Local().updated(None, local))), tmp_path / "tuned")
    tuned = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    values = [value.detach().flatten() for _, value in sorted(tuned.named_parameters())]
    np.testing.assert_array_equal(torch.cat(values), trained)


@pytest.mark.parametrize("pass_tokens", [8, 512])
def test_the_loss_is_that_of_transformers_on_the_completions(run_of, tiny, monkeypatch, pass_tokens):
    monkeypatch.setattr(likelihood, "PASS_TOKENS", pass_tokens)
    text, pair = "Help with the wifi", PAIRS[0]
    problem = problem_of(run_of(lines({"text": text}, PAIRS[1], pair), "holdout = 0.3"))
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(tiny),
        transformers.AutoTokenizer.from_pretrained(tiny),
    )
    plain = tokenizer(text, return_tensors="pt").input_ids
    answered = tokenizer(pair["prompt"] + pair["completion"] + " <end>", return_tensors="pt").input_ids
    labels = answered.clone()
    labels[:, :-2] = -100
    expected = (3 * model(plain, labels=plain).loss + 2 * model(answered, labels=labels).loss) / 5
    assert problem.objective.loss(problem.space.start, 0) == pytest.approx(expected.item(), rel=1e-6)


def test_the_same_examples_have_one_digest_however_they_are_saved(run_of):
    def digest(data):
        return problem_of(run_of(data)).description.digests["data"]

    turns = [("user", "prompt"), ("assistant", "completion")]
    chats = [
        {"messages": [{"role": role, "content": pair[key].removesuffix("Team:")} for role, key in turns]}
        for pair in PAIRS
    ]
    windows = "\ufeff" + TICKETS.replace("\n", "\r\n\r\n").rstrip()
    table = lines(*(pair | {"id": 1, "text": None} for pair in PAIRS))
    assert (
        digest(TICKETS)
        == digest(windows)
        == digest(table)
        == digest(lines(*chats))
        != digest(lines(*PAIRS[1:]))
    )


def test_the_chat_template_gets_tools_and_every_field_of_a_message(run_of, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    template = "{{ tools[0].name }} {{ mood }} {{ messages[0].name }} {{ messages[0].content }}"
    (folder / "chat_template.jinja").write_text("{% if tools %}" + template + "{% endif %}")
    turns = [
        {"role": "user", "name": "printer", "content": "Help"},
        {"role": "assistant", "content": "hardware"},
    ]
    chat = {"messages": turns, "tools": [{"name": "wifi"}], "chat_template_kwargs": {"mood": "wrong"}}
    objective = problem_of(run_of(lines(chat, chat), model=folder)).objective
    assert objective.tokenizer.decode(objective.held_out[0].ids) == "wifi wrong printer Help hardware <end>"


def test_a_subset_of_a_half_precision_model(run_of):
    problem = problem_of(run_of(keys='train = ["*.ln_f.*", "lm_head.weight"], dtype = "bfloat16"'))
    words = len(
        {
            word
            for pair in PAIRS
            for word in (pair["prompt"] + pair["completion"]).replace(".", " . ").replace(":", " : ").split()
        }
    )
    assert (problem.description.count, problem.description.dtype) == (2 * 8 + (words + 2) * 8, "float32")
    objective, start = problem.objective, problem.space.start
    assert objective.loss(start - objective.gradient(start, 0), 0) < objective.loss(start, 0)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a"', "line 2: not valid JSON"),
        ('["a"]', "line 2: it should be one object"),
        ('{"Text": "a"}', "line 2: it has Text, but needs one of"),
        ('{"text": "a", "completion": "b"}', "line 2: it has text, completion, but"),
        ('{"prompt": "a", "completion": 7}', '"completion" should be some text, not 7'),
        ('{"text": "\\ud83d"}', "surrogate"),
        ('{"messages": "a"}', "list of two or more"),
        (json.dumps({"messages": [{"role": "user", "content": "a"}] * 2}), 'should be "assistant"'),
        ('{"prompt": [{"role": "User", "content": "a"}], "completion": "b"}', "knows no role 'User'"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("x" * (jsonl.MAX_LINE_CHARACTERS + 1), "line 2: it is longer than the limit", id="long"),
        ('{"text": "caf\xe9"}', "is not UTF-8"),
        ("", "needs one to train on and one to hold out"),
        ('{"text": "wifi"}', "line 2: it is too short"),
        (json.dumps({"prompt": "wifi " * 16, "completion": "a"}), "line 2: its prompt takes all 16 tokens"),
    ],
)
def test_a_bad_example_is_named(run_of, line, cause):
    with pytest.raises(UserError, match=cause):
        problem_of(run_of((lines(PAIRS[0]) + line).encode("latin-1")))


def test_a_pattern_that_matches_nothing_is_named(run_of):
    with pytest.raises(UserError, match="'lora' matches no parameter; their names are like transformer"):
        problem_of(run_of(keys='train = ["lora"]'))


def test_neither_a_models_code_nor_its_pickles_are_run(run_of, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "custom")
    torch.save(
        transformers.AutoModelForCausalLM.from_pretrained(tiny).state_dict(), folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"cannot load the folder .*model\.safetensors"):
        problem_of(run_of(model=folder))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}})
    )
    with pytest.raises(UserError, match="needs code of its own"):
        problem_of(run_of(model=folder))
    assert not (tmp_path / "ran").exists()
