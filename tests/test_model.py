"""`Perceptron` behaves like any torch module, and its three ways of learning agree."""

import pytest
import torch
from torch import nn

from tests.helpers import assert_equal
from torch_perceptron import InputError, Perceptron, fit


@pytest.fixture
def rows():
    generator = torch.Generator().manual_seed(0)
    x = torch.randint(-3, 4, (64, 5), generator=generator).double()
    return x, torch.randint(2, (64,), generator=generator)


@pytest.mark.parametrize("activation, margin", [("step", 0.0), ("step", 1.5), ("sigmoid", 0.0)])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_manual_update_optimiser_and_kernel_agree(rows, activation, margin, batch_size):
    by_hand, by_sgd, by_kernel = (Perceptron(5, activation=activation).double() for _ in range(3))
    optimiser = torch.optim.SGD(by_sgd.parameters(), lr=0.5)
    for x, y in zip(*(part.split(batch_size) for part in rows), strict=True):
        by_hand.update(x, y, lr=0.5, margin=margin)
        optimiser.zero_grad()
        (0.5 * (y[:, None] - by_sgd(x, y, margin)).square().mean()).backward()
        optimiser.step()
    plain = {"epochs": 1, "average": False, "shuffle": False}
    fit(by_kernel, *rows, lr=0.5, batch_size=batch_size, margin=margin, **plain)
    tolerance = 0 if activation == "step" else 1e-12
    assert by_hand.weight.any()
    for other in (by_sgd, by_kernel):
        torch.testing.assert_close(other.state_dict(), by_hand.state_dict(), rtol=0, atol=tolerance)


def test_a_tie_predicts_the_first_class_and_is_a_mistake_for_both():
    unit, x = Perceptron(2), torch.ones(2, 2)
    assert unit(x).tolist() == [[0], [0]]
    assert unit(x, torch.tensor([0, 1])).tolist() == [[1], [0]]


def test_it_is_an_ordinary_module(rows):
    x, y = rows[0].float(), (rows[0][:, :1] > 0).float()
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 5), Perceptron(5, init="normal"))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(200):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(x), y).backward()
        optimiser.step()
    assert torch.equal(network(x), y)

    twin = nn.Sequential(nn.Linear(5, 5), Perceptron(5))
    twin.load_state_dict(network.state_dict())
    assert torch.equal(twin.to(torch.float64)(x.double()), y.double())
    assert list(Perceptron(5, bias=False).state_dict()) == ["weight"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_it_compiles_as_one_graph(rows):
    unit = Perceptron(5, init="uniform", dtype=torch.float64)
    outputs = [f(*rows) for f in (unit, torch.compile(unit, fullgraph=True, backend="aot_eager"))]
    gradients = [torch.autograd.grad(output.sum(), unit.weight) for output in outputs]
    torch.testing.assert_close((outputs[0], gradients[0]), (outputs[1], gradients[1]))


@pytest.mark.parametrize("classes", [2, 3])
def test_fit_trains_a_unit_per_class(classes):
    unit = Perceptron(classes, classes)
    history = fit(unit, torch.eye(classes), torch.arange(classes))
    assert history[-1].stop_reason == "converged"
    assert torch.equal(unit(torch.eye(classes)), torch.eye(classes))


def test_fit_refuses_bad_rows(rows):
    x, y = rows
    for bad, message in [((x, y + 1), "from 0 to 1"), ((x.T, y), "shape"), ((x / 0, y), "row 1")]:
        with pytest.raises(InputError, match=message):
            fit(Perceptron(5), *bad)
    with pytest.raises(InputError, match="must be 0 or 1"):
        Perceptron(5).update(x, y + 1)


def test_several_units_take_class_indices(rows):
    x, y = rows[0], torch.arange(64) % 3
    by_index, by_matrix = Perceptron(5, 3).double(), Perceptron(5, 3).double()
    one_hot = nn.functional.one_hot(y)
    assert by_index.update(x, y).equal(by_matrix.update(x, one_hot))
    assert by_index.update(x[0], 2).equal(by_matrix.update(x[0], torch.tensor([0, 0, 1])))
    assert by_index(x, y).equal(by_matrix(x, one_hot))


@pytest.mark.parametrize(
    "x, target, message",
    [
        ([[0.0] * 5], 0, "must be a tensor"),
        (torch.zeros(4, 6), 0, r"shape \[..., 5\], not \[4, 6\]"),
        (torch.zeros(4, 5), torch.zeros(5), r"shape \[4\] or \[4, 3\], not \[5\]"),
        (torch.zeros(4, 5), torch.full((4,), 3), "class index from 0 to 2"),
        (torch.zeros(4, 5), -torch.ones(4, 3), "must be 0 or 1"),
        (torch.zeros(4, 5), list("abca"), "tensor of numbers"),
    ],
)
def test_a_wrong_type_or_shape_gets_a_plain_message(x, target, message):
    for call in (Perceptron(5, 3), Perceptron(5, 3).update):
        with pytest.raises(InputError, match=message):
            call(x, target)


def test_updates_under_autocast_see_their_own_weights():
    x, y = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), torch.tensor([0, 0, 0, 1])
    unit = Perceptron(2)
    with torch.autocast("cpu"):
        for _ in range(30):
            unit.update(x, y)
        assert unit(x).flatten().tolist() == y.tolist()


def test_short_floats_keep_classes_apart_and_outputs_whole():
    errors = Perceptron(4, 1000, dtype=torch.bfloat16).update(torch.ones(4), torch.tensor(301))
    assert (errors > 0).nonzero()[:, 1].tolist() == [301]
    unit = Perceptron(2, dtype=torch.float16)
    nn.init.constant_(unit.weight, 1000)
    assert unit(torch.tensor([[255.0, 255], [-255, -255]])).tolist() == [[1], [0]]


def test_sparse_and_empty_batches_update_as_dense_ones(rows):
    (x, y), units = rows, [Perceptron(5).double() for _ in range(2)]
    units[0].update(x, y)
    units[1].update(x.to_sparse(), y)
    units[1].update(x[:0], y[:0])
    assert_equal(*(unit.state_dict() for unit in units))


def test_it_is_built_and_reset_as_a_linear_layer_is(rows):
    unit = nn.utils.skip_init(Perceptron, 5, 3)
    unit.reset_parameters()
    assert unit.in_features == 5 and not unit.weight.any() and not unit.bias.any()


def test_fit_takes_one_hot_targets(rows):
    x, y, units = rows[0], torch.arange(64) % 3, [Perceptron(5, 3) for _ in range(2)]
    for unit, target in zip(units, (y, nn.functional.one_hot(y)), strict=True):
        fit(unit, x, target)
    assert_equal(*(unit.state_dict() for unit in units))
    with pytest.raises(InputError, match="just one unit"):
        fit(units[0], x, torch.ones(64, 3))
    with pytest.raises(InputError, match="sample_weight"):
        fit(units[0], x, y, sample_weight=y)


@pytest.mark.parametrize("features", [1, 5, 30])
def test_fit_finds_a_threshold_far_from_zero(features):
    marks = torch.rand(2000, features, generator=torch.Generator().manual_seed(0)) * 100
    passed, unit = marks.mean(1) > 50, Perceptron(features)
    fit(unit, marks, passed)
    assert (unit(marks)[:, 0] == passed).float().mean() > 0.9
