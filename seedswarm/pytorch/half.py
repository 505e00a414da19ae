"""Multiplies half-precision matrices in float32, on processors that have no instructions for them.

PyTorch's own fallback is about six times slower. Either way the sums are float32, and are rounded once.
"""

from __future__ import annotations

from typing import Any

import torch

from seedswarm.pytorch.dispatch import DispatchMode

# For smaller matrices, watching every operation costs more than it saves.
LEAST_WEIGHTS = 1 << 16
_PRODUCTS = {torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default}
_SUPPORT_TESTS = {torch.bfloat16: "_is_mkldnn_bf16_supported", torch.float16: "_is_mkldnn_fp16_supported"}


def slow_here(model: Any) -> bool:
    """Whether a model has large weights of a type that this processor multiplies slowly."""
    types = {value.dtype for value in model.parameters() if value.is_cpu and value.numel() >= LEAST_WEIGHTS}
    return not all(
        torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, _SUPPORT_TESTS[each])()
        for each in types & _SUPPORT_TESTS.keys()
    )


class WideProducts(DispatchMode):
    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operation in _PRODUCTS and args[0].is_cpu and (narrow := args[0].dtype) in _SUPPORT_TESTS:
            return operation(*(each.float() for each in args), **(kwargs or {})).to(narrow)
        return operation(*args, **(kwargs or {}))
