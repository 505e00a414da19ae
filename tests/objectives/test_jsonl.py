"""The forms that a language model's examples may take."""

import json

import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives.data import jsonl

SYSTEM = {"role": "system", "content": ""}
ASKED = {"role": "user", "content": "2 + 2?"}
ANSWER = {"role": "assistant", "content": "4"}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]}


@pytest.fixture
def read(tmp_path):
    def read(text, prompts=False):
        (tmp_path / "data").write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
        return list(jsonl.read(tmp_path / "data", prompts))

    return read


@pytest.mark.parametrize(
    ("record", "prompt"),
    [
        ({"prompt": [ASKED], "completion": [ANSWER]}, [ASKED]),
        ({"prompt": [ASKED], "completion": "4"}, [ASKED]),
        ({"prompt": "2 + 2?", "completion": [ANSWER]}, [ASKED]),
        ({"prompt": "2 + 2?", "messages": [SYSTEM, ASKED, ANSWER], "prompt_id": 0}, [SYSTEM, ASKED]),
        ({"text": "user: 2 + 2?", "messages": [ASKED, ANSWER]}, [ASKED]),
        ({"text": "2 + 2? 4", "prompt": "2 + 2?", "completion": "4"}, "2 + 2?"),
        ({"messages": [ASKED | {"tool_calls": None}, CALL, ANSWER]}, [ASKED, CALL | {"content": ""}]),
    ],
)
def test_trls_forms_give_a_prompt_and_a_completion(read, record, prompt):
    assert [(each.prompt, each.completion) for each in read(record)] == [(prompt, "4")]


def test_a_reward_takes_the_prompt_before_the_messages(read):
    record = {"prompt": "Add 2 and 2.", "messages": [ASKED, ANSWER]}
    assert [(each.prompt, each.fields()) for each in read(record, prompts=True)] == [("Add 2 and 2.", record)]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_gives_the_same_examples_as_lines(read, indent):
    records = [{"prompt": f"{number} + 2?", "answer": number + 2} for number in range(3)]
    found = read("\ufeff\n" + json.dumps(records, indent=indent), prompts=True)
    assert [each.fields() for each in found] == records
    assert [each.place for each in found] == ["example 1", "example 2", "example 3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"text": "a"},\n]', "line 3: not valid JSON"),
        ('[{"text": "a"}]\n[{"text": "b"}]', r"line 2: not valid JSON \(Extra data"),
        ('{"text": "a"}\n{"text": "a"\n', "line 2: not valid JSON"),
        ([{"text": "a"}, "b"], "example 2: it should be one object"),
        ({"prompt": [ASKED], "completion": [ASKED]}, 'the last of "completion" is the one to learn'),
        ({"messages": [ASKED, CALL]}, '"content" should be some text'),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "it has prompt, chosen, rejected, but needs"),
    ],
)
def test_a_mistake_is_placed(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)
