"""The mathematics of Learn++."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from resladder.ensemble.boosting import boost, draw
from resladder.ensemble.gate import Statistics
from resladder.ensemble.model import LearnedBatch, gated_vote, paper_vote
from resladder.ensemble.partition import split_into_batches
from resladder.experiment.arms import Batches, Learner
from resladder.models.lenet.network import Distances
from resladder.training.levenberg import second_derivatives


def scripted(labels, script, **settings):
    """Boost members whose guesses are given, and note the distribution that each was drawn by."""
    members, seen = iter(script.items()), []

    def train(distribution):
        seen.append(distribution.tolist())
        name, guesses = next(members)
        return name, torch.tensor(guesses)

    return boost(torch.tensor(labels), Learner(**settings), train), seen


def test_a_worked_example():
    """Five examples of the classes 0, 0, 1, 1 and 2.

    a errs on the last: ε = E = 1/5, so β = B = 1/4, and the weights become 1/8 four times and 1/2.
    b errs on the first and the last: ε = 5/8, so it is dropped.
    c errs on the first: ε = 1/8 and β = 1/7. It outvotes a, so E = 1/8 and B = 1/7, and the weights
    become 1/2, 1/14 three times, and 2/7.
    d errs on the second: ε = 1/14. With a it beats c, and a and c beat it, so E = 0.
    """
    script = {
        "a": [0, 0, 1, 1, 0],
        "b": [1, 0, 1, 1, 0],
        "c": [1, 0, 1, 1, 2],
        "d": [0, 1, 1, 1, 2],
    }
    composite, seen = scripted([0, 0, 1, 1, 2], script, members=3)
    assert (composite.members, composite.discarded) == (["a", "c", "d"], 1)
    assert composite.member_weights == pytest.approx([math.log(n) for n in (4, 7, 13)])
    assert composite.weights == pytest.approx([math.log(4), math.log(7), math.log(999_999)])
    assert seen[1] == seen[2] == pytest.approx([1 / 8] * 4 + [1 / 2])
    assert seen[3] == pytest.approx([1 / 2, 1 / 14, 1 / 14, 1 / 14, 2 / 7])


def test_a_member_that_spoils_the_composite_is_dropped():
    """a errs on the last two (β = 2/3) and b on the last (β = 1/3), which leaves the weights at
    1/9 three times, 1/6 and 1/2. c passes with ε = 5/18. But with a it beats b on the fourth, and
    it loses to both on the last, so E = 2/3.
    """
    script = {
        "a": [0, 0, 0, 0, 0],
        "b": [0, 0, 0, 1, 0],
        "c": [0, 0, 1, 0, 1],
        "d": [0, 0, 0, 1, 1],
    }
    composite, seen = scripted([0, 0, 0, 1, 1], script, members=3)
    assert (composite.members, composite.discarded) == (["a", "b", "d"], 1)
    assert seen[2] == seen[3] == pytest.approx([1 / 9] * 3 + [1 / 6, 1 / 2])


def test_perfect_members_get_finite_weights_and_hopeless_ones_end_the_loop():
    composite, _ = scripted([0, 1], dict.fromkeys("ab", (0, 1)), members=2)
    assert composite.member_weights == composite.weights == [pytest.approx(math.log(999_999))] * 2
    composite, seen = scripted([0, 1], dict.fromkeys("abcdef", (1, 0)), redraws=3)
    assert (composite.members, len(seen)) == ([], 4)


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=9), st.integers(1, 50))
def test_a_draw_follows_the_distribution(weights, count):
    distribution = torch.tensor(weights, dtype=torch.float64) / sum(weights)
    drawn = draw(distribution, count).bincount(minlength=len(weights))
    assert (drawn - count * distribution).abs().max() <= 1


def learned(counts, member_weights, weight=1):
    weights = [weight] * len(member_weights)
    return LearnedBatch(
        counts=counts, members=(), member_weights=member_weights, weights=weights, seconds=0
    )


def test_the_papers_vote_has_two_levels():
    """Four members of five say a, but the second composite says b and outweighs the first."""
    a, b = torch.tensor([[1.0, 0]]), torch.tensor([[0, 1.0]])
    first, second = learned({}, [5, 5], weight=1), learned({}, [1, 1, 3], weight=2)
    assert paper_vote([(first, [a, a]), (second, [a, a, b])]).argmax() == 1


def test_members_that_agree_are_confident_however_far_they_are_from_the_code():
    faint = torch.tensor([[9e-6, 1e-6]])
    assert paper_vote([(learned({}, [1, 1]), [faint] * 2)])[0].tolist() == pytest.approx(
        [0.95, 0.05]
    )


def test_the_gate_keeps_old_members_from_outvoting_a_new_class():
    old = learned({"a": 9, "b": 9}, [1]), [torch.tensor([[1.0, 0, 0, 0]])]
    new = learned({"c": 9, "d": 9}, [1]), [torch.tensor([[0, 0, 0.2, 0.8]])]
    scores = gated_vote([old, old, old, new], torch.tensor([[0.1, 0.1, 0.7, 0.1]]), "abcd")
    assert scores[0].tolist() == pytest.approx([0.2, 0, 0.16, 0.64])


@given(st.integers(1, 29))
def test_the_gates_statistics_are_the_same_however_the_images_are_split(cut):
    torch.manual_seed(0)
    features, labels = torch.randn(30, 5) + 3, torch.arange(30) // 8
    at_once, in_turn = Statistics(0, 5), Statistics(0, 5)
    at_once.add(features, labels)
    in_turn.add(features[:cut], labels[:cut])
    in_turn.add(features[cut:], labels[cut:])
    torch.testing.assert_close(in_turn.state_dict(), at_once.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        ("random", [{0, 1, 2, 3}] * 2),
        ("accumulate", [{0, 1}, {0, 1, 2, 3}]),
        ("disjoint", [{0, 1}, {2, 3}]),
    ],
)
def test_splitting_into_batches(kind, classes):
    labels = torch.arange(400) % 4
    parts = split_into_batches(labels, Batches(count=2, images=60, classes=kind), seed=0)
    assert [set(labels[part].tolist()) for part in parts] == classes
    assert len(torch.cat(parts).unique()) == 120


def gauss_newton_diagonal(net, x):
    """2 Σ_j (∂x_j/∂w)², from autograd, as a mean over the images."""
    names, parameters = zip(*net.named_parameters(), strict=True)
    totals = [torch.zeros_like(weight) for weight in parameters]
    for unit in net.trace(x)[-1][1].flatten():
        gradients = torch.autograd.grad(unit, parameters, retain_graph=True)
        for total, gradient in zip(totals, gradients, strict=True):
            total += 2 * gradient**2 / len(x)
    return dict(zip(names, totals, strict=True))


def test_second_derivatives_against_autograd():
    """They are exact for the dense layers. Shared weights lose the terms that pair two paths."""
    torch.manual_seed(0)
    net, x = Distances(28, 1, 10), torch.randn(4, 1, 28, 28)
    found, exact = second_derivatives(net, x), gauss_newton_diagonal(net, x)
    for name in ("code.weight", "code.bias", "hidden.weight", "hidden.bias"):
        torch.testing.assert_close(found[name], exact[name], rtol=1e-3, atol=1e-6)
    for name in ("conv2.weight", "conv1.weight"):
        assert 0.25 < found[name].mean() / exact[name].mean() < 4
