"""Each kind of language model is refused with a reason, or else agrees with transformers."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from seedswarm.core.errors import UserError
from support.batches import together_and_written
from support.language import CHATS, WORDS, config_of, problem_in, save_model

torch.set_num_threads(1)

HEADS = {"num_attention_heads": 2}
DENSE = HEADS | {"intermediate_size": 16}
GROUPED = DENSE | {"num_key_value_heads": 1}
EXPERTS = GROUPED | {"num_experts_per_tok": 2}
MODELS = {
    "bert": ("bert", DENSE),
    "roberta": ("roberta", DENSE),
    "roberta-decoder": ("roberta", DENSE | {"is_decoder": True}),
    "rwkv": ("rwkv", {"rescale_every": 1}),
    "rwkv-unscaled": ("rwkv", {"rescale_every": 0}),
    "mamba": ("mamba", {"use_bias": True, "state_size": 4}),
    "lfm2": (
        "lfm2",
        GROUPED
        | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False, "conv_bias": True},
    ),
    "gpt2": ("gpt2", HEADS),
    "gpt_neox": ("gpt_neox", DENSE),
    "bloom": ("bloom", HEADS),
    "llama": ("llama", GROUPED),
    "mistral": ("mistral", GROUPED | {"sliding_window": 4}),
    "mixtral": ("mixtral", EXPERTS | {"num_local_experts": 4}),
    "llama4": ("llama4_text", EXPERTS | {"num_local_experts": 4, "intermediate_size_mlp": 16, "head_dim": 8}),
    "qwen3_moe": ("qwen3_moe", EXPERTS | {"num_experts": 4, "moe_intermediate_size": 8, "head_dim": 8}),
}
REFUSED = {
    "bert": "it sees the tokens that it must predict",
    "roberta": "it sees the tokens that it must predict",
    "rwkv": r"it changes its own weights as it runs, such as rwkv\.blocks\.1",
}
NEW_TOKENS = 4
REWARDED = f'reward = "reward.py:score"\nmax_new_tokens = {NEW_TOKENS}\n'
TURN_END = WORDS.index("<turn>")


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")

    def model_of(name):
        kind, sizes = MODELS[name]
        return root / name if (root / name).exists() else save_model(root / name, config_of(kind, **sizes))

    return model_of


def moved(problem):
    start = problem.space.start
    return start + np.random.default_rng(0).normal(0, 0.1, len(start)).astype(start.dtype)


def loss_in_transformers(model, objective):
    """The held-out loss, from one example at a time."""
    losses = []
    for each in objective.held_out:
        ids = torch.from_numpy(each.ids).long()
        logits = model(ids[None]).logits[0, each.given - 1 : -1]
        losses += torch.nn.functional.cross_entropy(logits, ids[each.given :], reduction="none").tolist()
    return np.mean(losses)


def answers_in_transformers(model, objective):
    """The held-out answers, from one prompt at a time and the model's own settings."""
    answers = []
    for each in objective.held_out:
        ids = torch.from_numpy(each.ids).long()[None]
        # Given no positions, a model counts in its own way, as it does for a loss.
        model.forward = without_positions(model)
        new = model.generate(ids, attention_mask=torch.ones_like(ids), use_cache=False)[0, each.given :]
        answers.append(objective.tokenizer.decode(new, skip_special_tokens=True))
    return answers


def without_positions(model):
    def forward(input_ids, attention_mask=None, **others):
        return type(model).forward(model, input_ids=input_ids, attention_mask=attention_mask, use_cache=False)

    return forward


def agrees_with_transformers(folder, model, keys):
    problem = problem_in(folder, model, keys)
    objective, params = problem.objective, moved(problem)
    np.testing.assert_allclose(*together_and_written(problem), rtol=1e-4)

    objective.export_folder(params, folder / "tuned")
    tuned = transformers.AutoModelForCausalLM.from_pretrained(folder / "tuned")
    if "reward" in keys:
        answers = [each["completion"] for each in objective.sample_completions(params)]
        assert answers == answers_in_transformers(tuned, objective)
    else:
        assert objective.report(params)["loss"] == pytest.approx(loss_in_transformers(tuned, objective), 1e-4)

    started = problem_in(folder, model, keys, folder / "tuned")
    np.testing.assert_array_equal(started.space.start, params)
    assert started.objective.report(started.space.start) == pytest.approx(objective.report(params))


@pytest.mark.parametrize("lora", ["", "lora = 2"], ids=["whole", "lora"])
@pytest.mark.parametrize("reward", ["", REWARDED], ids=["completions", "reward"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_refused_or_else_agrees_with_transformers(model_of, tmp_path, name, reward, lora):
    if name in REFUSED:
        with pytest.raises(UserError, match=f"cannot be tuned: {REFUSED[name]}"):
            problem_in(tmp_path, model_of(name), reward + lora)
    else:
        agrees_with_transformers(tmp_path, model_of(name), reward + lora)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", MODELS)
def test_half_precision_refuses_the_same_models(model_of, tmp_path, name, dtype):
    keys = f'dtype = "{dtype}"'
    if name in REFUSED:
        with pytest.raises(UserError, match=REFUSED[name]):
            problem_in(tmp_path, model_of(name), keys)
    else:
        half, full = (problem_in(tmp_path, model_of(name), each) for each in (keys, ""))
        expected = full.objective.report(full.space.start)["loss"]
        assert half.objective.report(half.space.start)["loss"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_model_keeps_its_cache_where_that_is_right(model_of, tmp_path, dtype):
    names = ["gpt2", "gpt_neox", "bloom", "llama", "mistral", "mixtral", "roberta-decoder", "mamba"]
    problems = {name: problem_in(tmp_path, model_of(name), f'{REWARDED}dtype = "{dtype}"') for name in names}
    assert [name for name in names if not problems[name].objective._cached] == ["roberta-decoder", "mamba"]


def test_a_model_that_lacks_weights_is_refused(tmp_path):
    model = save_model(tmp_path / "model", config_of("llama", **GROUPED))
    state = safetensors.torch.load_file(model / "model.safetensors")
    del state["lm_head.weight"]
    safetensors.torch.save_file(state, model / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match=r"its files lack 1 of its weights, such as lm_head\.weight"):
        problem_in(tmp_path, model)


@pytest.mark.parametrize("lora", ["", "lora = 2"])
def test_a_reward_trains_the_experts(model_of, tmp_path, lora):
    problem = problem_in(tmp_path, model_of("mixtral"), REWARDED + lora)
    problem.objective.export_folder(moved(problem), tmp_path / "tuned")
    base, tuned = (
        safetensors.torch.load_file(each / "model.safetensors")
        for each in (model_of("mixtral"), tmp_path / "tuned")
    )
    changed = {name for name in base if not torch.equal(base[name], tuned[name])}
    assert changed == {name for name in base if ".experts." in name or ".self_attn." in name}


def test_merging_in_half_precision_keeps_a_small_change(model_of, tmp_path):
    problem = problem_in(tmp_path, model_of("llama"), 'lora = 2\ndtype = "bfloat16"')
    problem.objective.export_folder(problem.space.start + 1e-4, tmp_path / "tuned")
    name = "model.layers.0.mlp.up_proj.weight"
    base, tuned = (
        safetensors.torch.load_file(each / "model.safetensors")[name]
        for each in (model_of("llama"), tmp_path / "tuned")
    )
    change = (tuned - base.bfloat16()).abs()
    assert 0 < change.min() <= change.max() < 1e-4


def test_every_adapter_has_an_effect(model_of, tmp_path):
    problem = problem_in(tmp_path, model_of("mamba"), "lora = 2")
    gradient = problem.objective.gradient(moved(problem), 0)
    ends = np.cumsum([np.prod(shape) for shape in problem.objective.shapes()])
    assert all(part.any() for part in np.split(gradient, ends[:-1]))


@pytest.mark.parametrize("name", ["gpt_neox", "mixtral"])
def test_a_start_is_refused_if_weights_that_were_renamed_differ_and_are_frozen(model_of, tmp_path, name):
    problem = problem_in(tmp_path, model_of(name))
    problem.objective.export_folder(moved(problem), tmp_path / "tuned")
    saved = safetensors.torch.load_file(tmp_path / "tuned/model.safetensors")
    base = safetensors.torch.load_file(model_of(name) / "model.safetensors")
    renamed = {key: saved[key] for key in saved if "embed_out" in key or ".experts." in key}
    safetensors.torch.save_file(base | renamed, tmp_path / "tuned/model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="differs from the model's, and is not trained"):
        problem_in(tmp_path, model_of(name), 'train = ["*norm*"]', tmp_path / "tuned")
    with pytest.raises(
        UserError, match=r"differs from the model's|if transformers saved it, name its folder"
    ):
        problem_in(tmp_path, model_of(name), 'train = ["*norm*"]', tmp_path / "tuned/model.safetensors")


def test_an_exports_adapters_load_in_peft_and_unsuitable_starts_are_named(model_of, tmp_path):
    import peft

    model, adapter = model_of("llama"), tmp_path / "tuned/adapter"
    problem = problem_in(tmp_path, model, "lora = 2")
    objective, params = problem.objective, moved(problem)
    objective.export_folder(params, tmp_path / "tuned")
    tuned = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained(model), adapter)
    assert loss_in_transformers(tuned, objective) == pytest.approx(objective.report(params)["loss"], 1e-5)
    np.testing.assert_array_equal(problem_in(tmp_path, model, "lora = 2", adapter).space.start, params)

    for keys, start, cause in [
        ("", adapter, "it holds adapters, and this run trains a model's own weights"),
        ("lora = 2", model, r"it has no adapter_model\.safetensors"),
        ("lora = 3", adapter, r"has the shape \[2, 16\], not \[3, 16\]"),
        ('lora = 2\ntrain = ["*.q_proj.*"]', adapter, "has no place for its"),
        ("", model_of("gpt2"), "it has no "),
    ]:
        with pytest.raises(UserError, match=cause):
            problem_in(tmp_path, model, keys, start)
    config = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(config | {"lora_alpha": 32}))
    with pytest.raises(UserError, match="its adapters are scaled"):
        problem_in(tmp_path, model, "lora = 2", adapter)


@pytest.mark.parametrize("keys", ["", "lora = 2", REWARDED])
def test_an_answer_ends_as_in_the_chat_template_and_the_export_stops_there(model_of, tmp_path, keys):
    data = [*CHATS, {"prompt": "w1", "completion": "w2"}]
    problem = problem_in(tmp_path, model_of("llama"), keys, data=data)
    objective = problem.objective
    if "reward" not in keys:
        chat, *_, pair = objective._examples
        expected = objective.tokenizer.apply_chat_template(CHATS[0]["messages"])["input_ids"]
        assert chat.ids.tolist() == expected
        assert (chat.ids[-1], pair.ids[-1]) == (TURN_END, 0)
    objective.export_folder(problem.space.start, tmp_path / "tuned")
    tuned = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    assert tuned.generation_config.eos_token_id == [0, TURN_END]
