"""Tiny random language models, and run files for them."""

import json

import tokenizers
import torch
import transformers

from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile

WORDS = ["<end>", "?", "<turn>", "<user>", "<answer>", *(f"w{number}" for number in range(59))]
# An opening that is long enough to be shared, and turns that do not end with the tokenizer's end token.
TEMPLATE = (
    "w0 w1 w2 w3 w4 w5 w6 w7 {% for message in messages %}"
    "{{ '<user>' if message.role == 'user' else '<answer>' }} {{ message.content }} <turn> {% endfor %}"
    "{{ '<answer>' if add_generation_prompt }}"
)
QUESTIONS = [" ".join(f"w{(7 * row + 11 * at) % 59}" for at in range(1 + row * 3 % 8)) for row in range(8)]
CHATS = [
    {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": f"w{row} w9"}]}
    for row, question in enumerate(QUESTIONS)
]
# Nearly any change of a completion changes this.
REWARD = "def score(completion, example): return sum(completion.encode()) % 101 / 101"


def save_model(folder, config):
    """Save a tokenizer, and a model whose weights are so large that its words depend on all of its prompt."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens(WORDS[:5])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for value in model.parameters():
            value += 0.3 * torch.randn_like(value)
    # Neither training nor its export may follow these.
    model.generation_config.update(do_sample=True, repetition_penalty=3.0)
    model.save_pretrained(folder)
    return folder


def config_of(kind, **sizes):
    usual = {"vocab_size": len(WORDS), "hidden_size": 16, "num_hidden_layers": 2}
    ends = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    return transformers.AutoConfig.for_model(kind, **usual | ends | sizes)


def run_in(folder, model, keys="", top="", data=CHATS):
    (folder / "data.jsonl").write_text("".join(json.dumps(each) + "\n" for each in data))
    (folder / "reward.py").write_text(REWARD)
    objective = (
        f'use = "causal_lm"\nmodel = {json.dumps(str(model))}\ndata = "data.jsonl"\nholdout = 0.5\n{keys}'
    )
    return RunFile.parse(f"{top}\n[objective]\n{objective}", folder)


def problem_in(folder, model, keys="", start=None, data=CHATS):
    run = run_in(folder, model, keys, f"start = {json.dumps(str(start))}" if start else "", data)
    return build(run.proposal, run.local)
