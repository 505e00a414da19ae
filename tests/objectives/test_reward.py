import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from test_causal_lm import PAIRS, lines, problem_of, tiny  # noqa: F401

from seedswarm.core.errors import UserError
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round, first_error
from seedswarm.core.wire.profile import Profile
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.builtin.causal_lm import generation, pretrained
from seedswarm.objectives.surveying import survey
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm_cli import export
from seedswarm_cli.selection import Selection
from seedswarm_coordinator.tied_pairs_warning import TiedPairs
from support import run_text
from support.batches import ROUND, evaluator_of, together_and_written

PROMPTS = lines(*({"prompt": pair["prompt"], "team": pair["completion"].strip()} for pair in PAIRS))
# Words early in the alphabet score most, so nearly any change of a completion changes its reward.
REWARD = """
def score(completion, example):
    return sum(1 - (ord(word[0]) % 32) / 26 for word in completion.split()) / 3
"""
# What a user of the export would write.
ANSWERING = """
import json, sys
sys.modules["seedswarm"] = sys.modules["peft"] = None
import transformers
for folder in sys.argv[2:]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer, answers = transformers.AutoTokenizer.from_pretrained(folder), []
    for prompt in json.loads(sys.argv[1]):
        ids = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], return_tensors="pt").input_ids
        answers.append(tokenizer.decode(model.generate(ids)[0, ids.shape[1] :], skip_special_tokens=True))
    print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def lively(tiny, tmp_path_factory):  # noqa: F811
    """The tiny model, with weights so large that its words depend on its prompt."""
    folder = shutil.copytree(tiny, tmp_path_factory.mktemp("lively") / "model")
    config = transformers.AutoConfig.from_pretrained(tiny, n_embd=32, initializer_range=0.5)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture
def run_of(lively, tmp_path):
    def run_of(data=PROMPTS, reward=REWARD, keys="max_new_tokens = 3", strategy="", top=""):
        (tmp_path / "data.jsonl").write_text(data, encoding="utf-8", newline="")
        (tmp_path / "reward.py").write_text(reward)
        named = "" if "reward" in keys else 'reward = "reward.py:score", '
        objective = (
            f'use = "causal_lm", model = {json.dumps(str(lively))}, data = "data.jsonl", {named}{keys}'
        )
        return RunFile.parse(run_text(40, strategy, objective, top), tmp_path)

    return run_of


def selection_of(run):
    solo = InProcessRun.of(run).run(run.stop)
    model = SeedsFile.of_steps(solo.search.genesis, [each.step for each in solo.records], solo.search.head)
    return solo, Selection(model, Rebuilder(run.local))


SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
HEADS = SMALL | {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("llama", HEADS),
        ("mistral", HEADS | {"sliding_window": 4}),
        ("gpt2", SMALL | {"num_attention_heads": 2}),
        ("bloom", SMALL | {"n_head": 2}),
        ("mamba", SMALL),
        ("lfm2", HEADS | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}),
    ],
)
def test_greedy_decoding_is_that_of_transformers(kind, sizes):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **sizes)
    ).eval()
    rng, cached = np.random.default_rng(0), generation.can_cache(model)
    prompts = [np.r_[np.arange(3, 13), rng.integers(3, 50, size)].astype(np.int32) for size in (1, 6, 3)]
    with torch.no_grad():
        found = generation.greedy(model, prompts, 6, [], cached).tolist()
        for prompt, tokens in zip(prompts, found, strict=True):
            ids = torch.from_numpy(prompt).long()[None]
            expected = model.generate(ids, max_new_tokens=6, do_sample=False, eos_token_id=None)
            assert tokens == expected[0, len(prompt) :].tolist()
        assert generation.greedy(model, prompts, 6, [row[1] for row in found], cached).shape[1] <= 2


@pytest.mark.parametrize("keys", ["max_new_tokens = 3", "max_new_tokens = 3, lora = 2"])
def test_candidates_generate_together_as_they_would_alone(run_of, keys, caplog, monkeypatch):
    monkeypatch.setattr(generation, "LEAST_SHARED_TOKENS", 1)
    data = lines(*({"prompt": "Help " + pair["prompt"]} for pair in PAIRS))
    np.testing.assert_allclose(*together_and_written(problem_of(run_of(data, keys=keys))))
    assert "one at a time" not in caplog.text


def test_the_defaults_raise_the_reward_and_the_exports_answer_alike(run_of, tmp_path, capsys):
    expected = []
    for name, keys in (("whole", "max_new_tokens = 3"), ("adapters", "max_new_tokens = 3, lora = 2")):
        solo, selection = selection_of(run_of(keys=keys))
        objective, trained = solo.problem.objective, solo.parameters.current()
        assert (
            objective.report(trained)["reward"] > objective.report(solo.problem.space.start)["reward"] + 0.05
        )
        export.export(selection, f"{tmp_path / name}/")
        export.export(selection, tmp_path / f"{name}.safetensors")
        for file in (tmp_path / name, tmp_path / f"{name}.safetensors"):
            started = problem_of(run_of(keys=keys, top=f"start = {json.dumps(str(file))}"))
            np.testing.assert_array_equal(started.space.start, trained)
        capsys.readouterr()
        export.evaluate(selection, 1, as_json=True)
        shown = json.loads(capsys.readouterr().out)["completions"]
        expected.append([each["completion"] for each in shown])
    assert (tmp_path / "adapters.safetensors").stat().st_size < 4 * len(trained) + 2000
    arguments = [json.dumps([each["prompt"] for each in shown]), tmp_path / "whole", tmp_path / "adapters"]
    printed = subprocess.check_output([sys.executable, "-c", ANSWERING, *arguments], text=True)
    assert [[text.strip() for text in json.loads(line)] for line in printed.splitlines()] == expected


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("", ("gradient", "rank-one", 0.07)),
        ('use = "auto", population = 8', ("gradient", "rank-one", 0.07)),
        ("sigma = 0.1", ("gradient", "rank-one", 0.1)),
        ('noise = "walsh"', ("gradient", "walsh", 0.0009)),
    ],
)
def test_a_reward_brings_its_own_defaults(run_of, strategy, expected):
    run = run_of(strategy=strategy)
    found = run.genesis(problem_of(run).description).contents.strategy
    assert (found["use"], found["noise"], found["sigma"]) == expected


@pytest.mark.parametrize(
    "output", ["model.txt", "missing/model/", "missing/model.npy", "full/", "reward.py/"]
)
def test_a_wrong_output_is_refused_before_the_model_is_loaded(run_of, tmp_path, monkeypatch, output):
    run = run_of()
    genesis = run.genesis(problem_of(run).description)
    (tmp_path / "full").mkdir()
    (tmp_path / "full/notes").write_text("mine")
    monkeypatch.setattr(pretrained.Pretrained, "_load", lambda *given, **keys: pytest.fail("it was loaded"))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=r"cannot (write|tell what)"):
        selection = Selection(SeedsFile.of_steps(genesis, [], genesis.head), Rebuilder(run.local))
        export.export(selection, f"{tmp_path}/{output}")
    assert sorted(tmp_path.rglob("*")) == before


def test_the_reward_sees_every_field_and_the_model_only_the_prompt(run_of):
    asked = [{"role": "user", "content": "Help with the wifi"}]
    forms = [
        {"prompt": "Help with the wifi"},
        {"prompt": asked, "messages": None},
        {"messages": asked},
        {"messages": [*asked, {"role": "assistant", "content": "network"}]},
    ]
    data = lines(*(form | {"worth": [7]} for form in forms))
    problem = problem_of(run_of(data, "def score(completion, example): return example['worth'].pop()"))
    assert len({each.ids.tobytes() for each in problem.objective._examples}) == 1
    assert [problem.objective.loss(problem.space.start, 0) for _ in range(2)] == [-7, -7]


def test_the_data_is_the_same_however_it_is_saved_and_its_fields_count(run_of):
    def digest(data):
        return problem_of(run_of(data)).description.digests["data"]

    records = [json.loads(line) for line in PROMPTS.splitlines()]
    reordered = "\ufeff" + lines(*(dict(reversed(each.items())) for each in records)).replace("\n", "\r\n")
    assert digest(PROMPTS) == digest(reordered) != digest(PROMPTS.replace('"network"', '"other"'))


def test_examples_whose_reward_is_none_are_left_out_of_the_mean(run_of):
    data = lines(*({"prompt": "Help", "worth": worth} for worth in (1, None, None, 3, 4, None)))
    reward = "def score(completion, example): return example['worth']"
    problem = problem_of(run_of(data, reward, "max_new_tokens = 3, holdout = 0.5"))
    assert problem.objective.loss(problem.space.start, 0) == -2.5
    assert problem.objective.report(problem.space.start) == {"reward": 3}
    shown = problem.objective.sample_completions(problem.space.start)
    assert [each["reward"] for each in shown] == [None, 3, None]


def test_a_reward_that_raises_fails_that_candidate_alone(run_of):
    reward = REWARD.replace("return", "assert len(completion) % 5\n    return")
    evaluator, _ = evaluator_of(problem_of(run_of(reward=reward, keys="max_new_tokens = 3, batch = 1")))
    wide = replace(ROUND, width=16, unit=16)
    assert 0 < np.isnan(evaluator.results(wide, 0, None)).sum() < 32
    assert "the reward for '" in first_error(evaluator.errors)
    assert "AssertionError: (reward.py, line 3)" in first_error(evaluator.errors)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"keys": 'reward = "reward.py"'}, 'should look like "reward.py:score"'),
        ({"keys": 'reward = "other.py:score"'}, r"cannot read .*other\.py"),
        ({"keys": 'reward = "reward.py:grade"'}, "has no function named grade"),
        ({"reward": "def score(completion): return 1"}, "should take two arguments"),
        ({"reward": "def score(completion, example): pass"}, "the reward was None for all 4 examples"),
        ({"reward": "def score(completions, answers): return [1.0]"}, "unlike in TRL, the function gets one"),
        ({"reward": "def score(completion, example): return '1'"}, "should be one finite number, and is '1'"),
        ({"reward": "def score(completion, example): return example['a']"}, "of the data: KeyError: 'a'"),
        ({"keys": "max_new_tokens = 16"}, "leaves no room for a prompt in the model's 16 positions"),
        ({"keys": "max_new_tokens = 12"}, "line 1: its prompt takes all 5 tokens"),
        ({"keys": 'max_new_tokens = 3, lora = 2, train = ["*.ln_f.*"]'}, "matches none of their weights"),
        ({"data": PROMPTS + '{"question": "a"}'}, 'line 91: it has question, but needs one of "prompt" and'),
        ({"data": PROMPTS + '{"prompt": [7]}'}, '"prompt" should be a list of objects'),
    ],
)
def test_a_mistake_is_named(run_of, changes, cause):
    with pytest.raises(UserError, match=cause):
        problem = problem_of(run_of(**changes))
        problem.objective.loss(problem.space.start, 0)


def test_a_kit_carries_the_reward_and_other_code_is_refused_unrun(run_of, tmp_path):
    (tmp_path / "weights.py").write_text("HALF = 0.5")
    run = run_of(reward="from weights import HALF\n" + REWARD)
    problem = problem_of(run)
    genesis, profile = (
        run.genesis(problem.description).contents,
        survey(problem, run.proposal, run.local).profile,
    )

    def kit(ending):
        (tmp_path / "weights.py").write_text("HALF = 0.5" + ending)
        Packer(run, tmp_path, []).write(tmp_path / "run.kit")
        return Kit.unpack(tmp_path / "run.kit", tmp_path)

    commented = kit("  # A comment.")
    assert commented.manifest.values["reward"] == "reward.py:score"
    commented.check(genesis, profile)
    assert build(genesis, commented.local, profile).description.count == problem.description.count
    with pytest.raises(UserError, match=r"the reward's code \(weights.py\)"):
        kit("5").check(genesis, profile)
    with pytest.raises(UserError, match="the reward's code"):
        commented.check(genesis, Profile())


def test_ties_are_warned_of_until_pairs_differ_again():
    ties, round = TiedPairs(), Round(1, 0, 0, Kind.PAIRS, 0, 0.1, 0, 16, 16, 1, 0, False, 0.0)
    warned = []
    for differing in (1, 1, 1, 4, 3, 8, 1, 1, 1):
        ties(round, [np.r_[np.tile([0.0, 1.0], differing), np.zeros(32 - 2 * differing)]])
        warned.append("hardly differs" in ties.warning)
    assert warned == [False, False, True, True, True, False, False, False, True]
