"""Asks a WebAssembly program some questions. Tests run this very file both natively and in a tab."""

import base64
import json
import tempfile
from pathlib import Path

import numpy as np

from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.local import Named


def outcomes(case):
    """For a case in JSON, gives JSON: the digests, and each sample's answer or error. Or else why it was refused."""
    case = json.loads(case)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, content in case["files"].items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(base64.b64decode(content))
        listed = " ".join(sorted({path.partition("/")[0] for path in case["files"]}))
        try:
            objective = Command(
                program=Named(case["line"], folder), files=Named(listed, folder), **case["keys"]
            )
        except UserError as error:
            return json.dumps({"refused": str(error)})
        answers = [_answer(objective, sample) for sample in case["samples"]]
        return json.dumps({"digests": objective.digests(), "answers": answers})


def _answer(objective, sample):
    values = objective.by_name(np.full(len(objective.initial(0)), sample % 11 / 10))
    try:
        answer = objective._ask(values, sample)
    except UserError as error:
        return str(error)
    return answer.loss if answer.residuals is None else answer.residuals.tolist()
