"""The networks that nnabla_speed.py times, as a user of plain nnabla would write them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers

import tensorcompat as tc

Weights = Mapping[str, Any]


def training_step(loss: Any, parameters: Weights, *watched: str) -> Callable[[], list[Any]]:
    """A step gives its loss, and the gradients of the `watched` parameters."""
    solver = nnabla.solvers.Sgd(1e-5)
    solver.set_parameters(parameters)

    def step() -> list[Any]:
        solver.zero_grad()
        loss.forward(clear_no_need_grad=True)
        loss.backward(clear_buffer=True)
        solver.update()
        return [loss.d.copy(), *(parameters[name].g.flatten() for name in watched)]

    return step


def _variable(array: Any, need_grad: bool = True) -> Any:
    return nn.Variable.from_numpy_array(array.copy(), need_grad=need_grad)


class TransformerBlock(tc.nn.Module):
    """Pre-norm self-attention and a feed-forward layer, with the GELU that nnabla has natively."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = tc.nn.LayerNorm(width), tc.nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (tc.nn.Linear(width, width) for _ in range(4))
        self.up, self.down = tc.nn.Linear(width, 4 * width), tc.nn.Linear(4 * width, width)

    def forward(self, x: Any) -> Any:
        normed, in_heads = self.first_norm(x), (*x.shape[:2], self.heads, -1)
        query, key, value = (
            tc.transpose(tc.reshape(layer(normed), in_heads), 1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = tc.transpose(tc.scaled_dot_product_attention(query, key, value), 1, 2)
        x = tc.add(x, self.out(tc.reshape(mixed, x.shape)))
        return tc.add(x, self.down(tc.gelu(self.up(self.second_norm(x)), "tanh")))


def plain_transformer_block(x: Any, weights: Weights, heads: int) -> tuple[Any, Weights]:
    """The output of `TransformerBlock`, and the parameters that it reads."""
    parameters = {
        name: _variable(array.reshape(1, 1, -1) if "norm" in name else array.T)
        for name, array in weights.items()
    }

    def linear(name: str, x: Any) -> Any:
        return F.affine(x, parameters[f"{name}.weight"], parameters[f"{name}.bias"], base_axis=2)

    def norm(name: str, x: Any) -> Any:
        beta, gamma = parameters[f"{name}.bias"], parameters[f"{name}.weight"]
        return F.layer_normalization(x, beta, gamma, batch_axis=[0, 1])

    normed, in_heads = norm("first_norm", x), (*x.shape[:2], heads, -1)
    query, key, value = (
        F.transpose(F.reshape(linear(name, normed), in_heads), (0, 2, 1, 3))
        for name in ("query", "key", "value")
    )
    scores = F.batch_matmul(query * query.shape[-1] ** -0.5, key, transpose_b=True)
    mixed = F.transpose(F.batch_matmul(F.softmax(scores, 3), value), (0, 2, 1, 3))
    x = x + linear("out", F.reshape(mixed, x.shape))
    return x + linear("down", F.gelu(linear("up", norm("second_norm", x)))), parameters


class PlainResNet:
    """A ResNet of bottleneck blocks, with the weights of transformers' class."""

    def __init__(self, weights: Weights, depths: Sequence[int], training: bool) -> None:
        self.weights, self.depths, self.training = weights, depths, training
        self.parameters: dict[str, Any] = {}

    def __call__(self, x: Any) -> Any:
        x = F.relu(self._convolved("resnet.embedder.embedder", x, stride=2))
        x = F.max_pooling(x, (3, 3), (2, 2), pad=(1, 1))
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                name = f"resnet.encoder.stages.{stage}.layers.{block}"
                stride = 2 if stage and not block else 1
                hidden = F.relu(self._convolved(f"{name}.layer.0", x))
                hidden = F.relu(self._convolved(f"{name}.layer.1", hidden, stride))
                shortcut = x if block else self._convolved(f"{name}.shortcut", x, stride)
                x = F.relu(self._convolved(f"{name}.layer.2", hidden) + shortcut)
        weight = self._trained("classifier.1.weight", self.weights["classifier.1.weight"].T)
        bias = self._trained("classifier.1.bias", self.weights["classifier.1.bias"])
        return F.affine(F.global_average_pooling(x), weight, bias)

    def _trained(self, name: str, array: Any) -> Any:
        self.parameters[name] = _variable(array)
        return self.parameters[name]

    def _convolved(self, layer: str, x: Any, stride: int = 1) -> Any:
        """A convolution, and then batch norm."""
        kernel = self._trained(layer, self.weights[f"{layer}.convolution.weight"])
        x = F.convolution(x, kernel, pad=[kernel.shape[-1] // 2] * 2, stride=[stride] * 2)

        def of_norm(name: str) -> Any:
            return self.weights[f"{layer}.normalization.{name}"].reshape(1, -1, 1, 1)

        affine = [self._trained(f"{layer}.{name}", of_norm(name)) for name in ("bias", "weight")]
        statistics = [_variable(of_norm(name), False) for name in ("running_mean", "running_var")]
        return F.batch_normalization(x, *affine, *statistics, batch_stat=self.training)
