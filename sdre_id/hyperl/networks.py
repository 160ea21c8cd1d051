"""The plain network, the hypernetwork and the convolutional encoder.

The rows of a batch come in equal groups that share their μ. So μ has one row for each group, and
whatever depends on μ alone is computed once for each group.

No branch depends on a tensor, and no batch size passes through `len`: a trace would keep either
as a constant.
"""

import math
from functools import partial

import torch
from torch import Tensor, nn

from .dense import Dense, dense
from .settings import Settings

CODE = 20
"""Numbers that the encoder makes of a field."""
SMALLEST_FIELD = 15
"""Nodes along each side of the smallest field that the encoder's convolutions leave a node of."""
HIDDEN_HEAD_BOUND, OUTPUT_HEAD_BOUND = 0.05, 0.008
"""The heads that generate the hidden and the output layer start uniform within ± these."""


class Network(nn.Module):
    """An actor or a critic of any of the four agents. They differ only in how μ enters.

    `inputs` starts with the `states` values of the state. A critic's has the action after them.
    """

    def __init__(
        self, agent: str, states: int, parameters: int, inputs: int, outputs: int, size: Settings
    ) -> None:
        super().__init__()
        self.agent, self.states = agent, states
        self.body: nn.Module
        if agent.startswith("hyper"):
            context = parameters + (states if agent == "hyper_state_mu" else 0)
            grouped = agent == "hyper_mu" and size.groups < size.batch
            self.body = HyperNetwork(context, inputs, outputs, size, grouped=grouped)
        else:
            self.body = nn.Sequential(
                Dense(inputs + (parameters if agent == "td3" else 0), size.hidden, relu=True),
                Dense(size.hidden, size.hidden, relu=True),
                Dense(size.hidden, outputs),
            )

    def forward(self, x: Tensor, mu: Tensor) -> Tensor:
        """Map shapes (rows, inputs) and (groups, p) to (rows, outputs)."""
        if self.agent == "td3_no_mu":
            return self.body(x)
        if self.agent == "hyper_mu":
            return self.body(x, mu)
        mu = mu[:, None].expand(-1, x.shape[0] // mu.shape[0], -1).flatten(0, 1)
        if self.agent == "td3":
            return self.body(torch.cat([x, mu], 1))
        return self.body(x, torch.cat([x[:, : self.states], mu], 1))


class HyperNetwork(nn.Module):
    """A network with one hidden layer, whose weights a trunk generates from a context z.

    The design and its initial weights are those of Sarafian, Keynan and Kraus (2021).
    `grouped` says that many rows share each z.
    """

    def __init__(
        self, context: int, inputs: int, outputs: int, size: Settings, *, grouped: bool
    ) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        for before, width in zip((context, *size.trunk), size.trunk, strict=False):
            self.trunk.append(nn.Linear(before, width))
            self.trunk.extend(Residual(width) for _ in range(size.blocks))
        for layer in self.trunk.modules():
            if isinstance(layer, nn.Linear):
                bound = 0.5 / math.sqrt(layer.in_features)
                nn.init.uniform_(layer.weight, -bound, bound)
        generated = partial(GeneratedLayer, size.trunk[-1], rank=size.rank, grouped=grouped)
        self.hidden = generated(inputs, size.generated, bound=HIDDEN_HEAD_BOUND)
        self.output = generated(size.generated, outputs, bound=OUTPUT_HEAD_BOUND)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        """`x` has shape (rows, inputs), and `z` has one row for each group or for each row."""
        features = self.trunk(z)
        return self.output(self.hidden(x, features).relu(), features)


class Residual(nn.Module):
    """x + L₂ ReLU(L₁ ReLU x)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Dense(width, width, relu=True), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x.relu()))


class GeneratedLayer(nn.Module):
    """(1 + s) ⊙ Wx + b, where s, b and W = W₀ + Σ h_k W_k are linear in the trunk's features.

    h holds the first `rank` features. With all of them, this is a full linear head with bias W₀.
    """

    def __init__(
        self,
        features: int,
        inputs: int,
        outputs: int,
        *,
        rank: int | None,
        bound: float,
        grouped: bool,
    ) -> None:
        super().__init__()
        self.inputs, self.outputs, self.grouped = inputs, outputs, grouped
        self.rank = min(rank or features, features)
        self.matrices = nn.Parameter(torch.empty(outputs, 1 + self.rank, inputs))
        self.scale, self.bias = Dense(features, outputs), Dense(features, outputs)
        for weights in (self.matrices, self.scale.weight, self.bias.weight):
            nn.init.uniform_(weights, -bound, bound)
        nn.init.ones_(self.scale.bias)  # the 1 of 1 + s
        nn.init.zeros_(self.bias.bias)
        fixed = 1 / math.sqrt(inputs) if rank else 0  # as an ordinary layer starts, or the paper's
        nn.init.uniform_(self.matrices[:, 0], -fixed, fixed)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        """Map shapes (rows, inputs) and (groups, features) to (rows, outputs)."""
        inputs, outputs, terms, groups = self.inputs, self.outputs, 1 + self.rank, features.shape[0]
        h = nn.functional.pad(features[:, : self.rank], (1, 0), value=1.0)
        if self.grouped and self.rank > 1:  # form each group's W once
            Wx = x.reshape(groups, -1, inputs) @ (h @ self.matrices).permute(1, 2, 0)
        elif inputs < outputs:  # Σ W_k (h_k x) forms no W at all
            scaled = h[:, None, :, None] * x.reshape(groups, -1, 1, inputs)
            Wx = dense(scaled.reshape(-1, terms * inputs), self.matrices.flatten(1)).view(
                groups, -1, outputs
            )
        else:  # nor does Σ h_k (W_k x), which here holds fewer numbers
            products = dense(x, self.matrices.flatten(0, 1)).view(groups, -1, outputs, terms)
            Wx = (products * h[:, None, None]).sum(3)
        y = torch.addcmul(self.bias(features)[:, None], self.scale(features)[:, None], Wx)
        return y.flatten(0, 1)


class Encoder(nn.Module):
    """Four 3 × 3 convolutions and two dense layers, from (height, width, channels) to 20."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        left = ((height - 1) // 2 - 6) * ((width - 1) // 2 - 6)
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, 32, 3, stride=2), nn.ELU()),
            *(nn.Conv2d(32, 32, 3), nn.ELU(), nn.BatchNorm2d(32)),
            *(nn.Conv2d(32, 32, 3), nn.ELU()),
            *(nn.Conv2d(32, 32, 3), nn.ELU(), nn.BatchNorm2d(32)),
            *(nn.Flatten(), nn.Linear(32 * left, 256), nn.ELU(), nn.Linear(256, CODE)),
        )

    def forward(self, y: Tensor) -> Tensor:
        return self.layers(y.permute(0, 3, 1, 2))
