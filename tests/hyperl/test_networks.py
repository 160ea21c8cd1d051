from unittest.mock import MagicMock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
pytest.importorskip("gymnasium")

from sdre_id.envs import KuramotoSivashinsky, NavierStokes, make_task  # noqa: E402
from sdre_id.hyperl import AGENTS, Settings  # noqa: E402
from sdre_id.hyperl.dense import dense, numpy_products  # noqa: E402
from sdre_id.hyperl.networks import GeneratedLayer, Network  # noqa: E402
from sdre_id.hyperl.replay import Replay  # noqa: E402
from sdre_id.hyperl.settings import preset  # noqa: E402
from sdre_id.hyperl.td3 import TD3, _as_cuda_graph  # noqa: E402

CPU = torch.device("cpu")


def filled(task, agent, settings, device=CPU):
    learner, rng = TD3(task, agent, settings, seed=0, device=device), np.random.default_rng(0)
    shape = (4, task.limits.shape[1])
    learner.remember(task.run(lambda k, x: rng.uniform(*task.limits, shape), task.draw(rng, 4)))
    return learner, rng


@pytest.mark.parametrize("relu", [False, True])
def test_dense_layer_and_its_gradient(relu):
    torch.manual_seed(0)
    x, W, b = (torch.randn(s, dtype=float, requires_grad=True) for s in ((5, 3), (4, 3), (4,)))
    expected = x @ W.T + b
    with numpy_products():
        y = dense(x, W, b, relu=relu)
        assert "NumPy" in y.grad_fn.name()
        assert torch.allclose(y, expected.relu() if relu else expected)
        assert torch.autograd.gradcheck(lambda *v: dense(*v, relu=relu), (x, W, b))


@given(
    st.sampled_from([None, 1, 3]),
    st.integers(1, 6),
    st.integers(1, 6),
    st.integers(1, 3),
    st.booleans(),
)
def test_generated_layer_equals_its_formula(rank, inputs, outputs, samples, grouped):
    torch.manual_seed(0)
    layer = GeneratedLayer(4, inputs, outputs, rank=rank, bound=0.5, grouped=grouped).double()
    x, features = torch.randn(2 * samples, inputs, dtype=float), torch.randn(2, 4, dtype=float)
    for row, y in enumerate(layer(x, features)):
        h = features[row // samples]
        W = layer.matrices[:, 0] + sum(h[k] * layer.matrices[:, 1 + k] for k in range(rank or 4))
        assert torch.allclose(y, layer.scale(h[None]) * (W @ x[row]) + layer.bias(h[None]))


@pytest.mark.parametrize("rank", [1, None])
@pytest.mark.parametrize("agent", AGENTS)
def test_weights_once_for_each_mu_equal_weights_for_each_sample(agent, rank):
    torch.manual_seed(0)
    network = Network(agent, 5, 2, 7, 3, Settings(rank=rank, blocks=1)).double()
    x, mu = torch.randn(12, 7, dtype=float), torch.randn(3, 2, dtype=float)
    grouped, alone = network(x, mu), network(x, mu.repeat_interleave(4, 0))
    assert torch.allclose(grouped, alone)
    gradients = (
        torch.autograd.grad(y.square().sum(), network.parameters()) for y in (grouped, alone)
    )
    assert all(map(torch.allclose, *gradients))
    assert torch.equal(grouped, network(x, mu + 1)) == (agent == "td3_no_mu")


@pytest.mark.parametrize("agent", AGENTS)
def test_gradients_reach_every_weight_and_the_targets_follow(agent):
    learner, rng = filled(NavierStokes(), agent, Settings(episodes=51, batch=16, blocks=1))
    before = {name: value.clone() for name, value in learner.named_parameters()}
    learner.learn(rng, 2)
    after = dict(learner.named_parameters())
    for name in before:
        if not name.startswith("target_"):
            assert not torch.equal(after[name], before[name]), name
            expected = before[name].lerp(after[name], learner.settings.tau)
            assert torch.allclose(after[f"target_{name}"], expected), name


def test_the_actor_loss_leaves_the_encoder_and_the_critics_alone():
    learner, rng = filled(NavierStokes(), "hyper_state_mu", Settings(episodes=51, batch=16))
    learner.learn(rng, 2)
    batch = learner.replay.batch(*(torch.tensor(v[0]) for v in learner.replay.draw(rng, 1)))
    encoded = learner.update_critics(batch, torch.zeros(()))
    others = [*learner.critics.parameters(), *learner.policy.encoder.parameters()]
    before = [(value.clone(), value.grad.clone()) for value in others]
    learner.update_actor(*encoded)
    for value, (weights, gradient) in zip(others, before, strict=True):
        assert torch.equal(value, weights)
        assert torch.equal(value.grad, gradient)


def test_paper_preset_takes_an_update():
    task = KuramotoSivashinsky(settling=1)
    task.steps = 3
    learner, rng = filled(task, "hyper_mu", preset("paper", batch=4, groups=2, delay=1))
    assert sum(w.numel() for w in learner.actor_weights) == pytest.approx(26e6, rel=0.05)
    first = [network.body.trunk[0].weight for network in (learner.policy.actor, *learner.critics)]
    before = [weights.clone() for weights in first]
    learner.learn(rng, 1)
    steps = [(new - old).abs().max().item() for new, old in zip(first, before, strict=True)]
    assert steps == pytest.approx([1e-6, 5e-5, 5e-5], rel=0.05)  # Adam's first step is its rate


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_updates_on_every_gpu_equal_cpu_updates(scalar):
    weights = []
    for device in CPU, *(torch.device("cuda", i) for i in range(torch.cuda.device_count())):
        learner, rng = filled(make_task(scalar), "hyper_mu", Settings(), device)
        learner.learn(rng, 10)
        weights.append(torch.cat([w.flatten().cpu() for w in learner.actor_weights]))
    assert all((weights[0] - other).abs().mean() < 1e-5 for other in weights[1:])


def test_the_graph_is_captured_and_replayed_on_the_device_of_the_run(monkeypatch):
    """With a mock of `torch.cuda`, so this shows the order of the calls and no more."""
    cuda, device, seen = MagicMock(), torch.device("cuda:1"), []
    monkeypatch.setattr(torch, "cuda", cuda)
    call = _as_cuda_graph(seen.append, device)
    call(torch.zeros(1))
    call(torch.ones(1))
    assert [name for name, *_ in cuda.mock_calls] == [
        *("CUDAGraph", "device", "device().__enter__"),
        *("Stream", "graph", "graph().__enter__", "graph().__exit__", "device().__exit__"),
        *("device", "device().__enter__", "CUDAGraph().replay", "device().__exit__"),
    ]
    assert {c.args for c in cuda.device.call_args_list + cuda.Stream.call_args_list} == {(device,)}
    assert cuda.graph.call_args.kwargs == {"stream": cuda.Stream.return_value}
    assert seen[1].item() == 1  # the captured tensor holds the latest argument


def test_replay_draws_true_transitions_evenly_in_groups_of_one_mu(scalar):
    task, rng = make_task(scalar), np.random.default_rng(0)
    replay = Replay(task, Settings(buffer=4 * 15, discount=0.5), CPU)
    episodes = task.run(lambda k, x: rng.uniform(-1, 1, (5, 1)), [2, 0, 1, 0, 0])
    replay.add(episodes, episodes.inputs)
    slots, steps = replay.draw(rng, 400)
    assert np.bincount(slots.flat) / slots.size == pytest.approx([0.25] * 4, abs=0.02)

    batch = replay.batch(torch.tensor(slots[0]), torch.tensor(steps[0]))
    rewards = -episodes.state_costs - episodes.action_costs
    for row, (slot, k) in enumerate(zip(slots[0].flat, steps[0].flat, strict=True)):
        i, n = slot or 4, min(3, 15 - k)  # the fifth episode has replaced the first
        x, u = episodes.states[:, i, 0], episodes.inputs[:, i, 0]
        expected = x[k], u[k], rewards[k : k + n, i] @ 0.5 ** np.arange(n), x[k + n], 0.5**n
        assert [v[row].item() for v in (batch.x, *batch[2:])] == pytest.approx(expected, rel=1e-5)
        assert batch.mu[row // 16] == episodes.mu[i, 0]
