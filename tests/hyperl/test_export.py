"""A policy is an ordinary torch module: it can be traced, exported and differentiated."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("gymnasium")

from sdre_id.hyperl import AGENTS, Policy, Settings, pretrained, train  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:`torch.jit.*deprecated"),
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
]
CASES = [(agent, 1, (5,)) for agent in AGENTS] + [
    ("hyper_mu", 3, (15, 15, 2)),
    ("hyper_state_mu", None, (5,)),
]


@pytest.fixture(params=CASES, ids=str)
def policy(request):
    agent, rank, shape = request.param
    torch.manual_seed(0)
    space = {"shape": shape, "limits": [[0, -3], [5, 1]], "ranges": {"a": (0, 1), "b": (2, 6)}}
    policy = Policy(agent, Settings(rank=rank, blocks=1, hidden=16, generated=16), dt=1, **space)
    policy.state_scale.fill_(3)
    policy.mu_centre.fill_(0.5)
    return policy


def sample(policy, count):
    return torch.randn(count, *policy.shape), torch.randn(count, 2)


def assert_acts_as_the_controller(module, policy):
    for count in (1, 3, 7):
        x, mu = sample(policy, count)
        expected = [
            policy.controller(m).step(y) for y, m in zip(x.numpy(), mu.numpy(), strict=True)
        ]
        np.testing.assert_allclose(module(x, mu).detach(), expected, atol=1e-5)


@pytest.mark.parametrize("gradients", [True, False])
def test_a_trace_holds_for_other_states_and_batches(policy, gradients):
    with torch.set_grad_enabled(gradients):
        traced = torch.jit.trace(policy.feedback(), sample(policy, 3))
    assert_acts_as_the_controller(traced, policy)


def test_an_export_holds_for_other_states_and_batches(policy):
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(policy.feedback(), sample(policy, 3), dynamic_shapes=[batch] * 2)
    assert_acts_as_the_controller(program.module(), policy)


def test_jacobians_equal_finite_differences(policy):
    feedback = policy.feedback().double()
    x, mu, dx, dmu = (v.double() for v in (*sample(policy, 1), *sample(policy, 1)))
    h = 1e-6
    expected = (feedback(x + h * dx, mu + h * dmu) - feedback(x - h * dx, mu - h * dmu)) / (2 * h)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        by_x, by_mu = transform(feedback, argnums=(0, 1))(x, mu)
        slope = by_x.reshape(2, -1) @ dx.flatten() + by_mu.reshape(2, -1) @ dmu.flatten()
        assert torch.allclose(slope, expected[0], rtol=1e-5, atol=1e-8)


def test_the_policy_itself_traces_after_training(scalar, tiny):
    for policy in (train(scalar, **tiny).policy, pretrained("kuramoto_sivashinsky")):
        first, other = ((torch.randn(2, *policy.shape), torch.randn(2, 1)) for _ in range(2))
        for module in (torch.jit.trace(policy, first), torch.export.export(policy, first).module()):
            assert torch.allclose(module(*other), policy(*other), atol=1e-6)
