"""One step of training a multilayer perceptron in PyTorch."""

import math
from collections.abc import Callable
from typing import Any

from gemm_ext.cli.bench import libraries
from gemm_ext.cli.bench.case import LAYERS

LEARNING_RATE = 1e-6  # small enough that thousands of steps stay finite


def step(matmul: Callable[[Any, Any], Any], x: Any, weight: Any) -> Callable[[], Any]:
    """Forward, backward and the update. It returns the first layer's product: x @ weight, the first time."""
    torch = libraries.torch()
    width, generator = weight.shape[1], torch.Generator(weight.device).manual_seed(0)
    deviation = math.sqrt(2 / width)  # keeps the activations' size from layer to layer
    hidden = (
        weight.new_empty(width, width).normal_(0, deviation, generator=generator) for _ in range(1, LAYERS)
    )
    weights = [weight.clone(), *hidden]
    biases = [weight.new_zeros(width) for _ in weights]
    optimizer = torch.optim.SGD([w.requires_grad_() for w in (*weights, *biases)], LEARNING_RATE)

    def call() -> Any:
        optimizer.zero_grad()
        first = product = matmul(x, weights[0])
        for bias, later in zip(biases, weights[1:], strict=False):
            product = matmul((product + bias).relu_(), later)
        (product + biases[-1]).square().mean().backward()
        optimizer.step()
        return first.detach()

    return call
