"""That a GPU changes no result. These need a real one."""

import numpy as np
import pytest
import torch

from tests.helpers import accuracy_of, assert_equal
from torch_perceptron import Perceptron, PerceptronClassifier, fit, kernels, load, train
from torch_perceptron.training import mlp

cuda = pytest.mark.cuda
BOTH = ("cpu", "cuda")


@cuda
@pytest.mark.parametrize("classes", [(3, 5), ("all",)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_size": 1},
        {"batch_size": 4096},
        {"multiclass": "joint"},
        {"backend": "torch"},
        {"update": "straight-through"},
        {"margin": 2.0},
    ],
    ids=str,
)
def test_the_same_seed_gives_the_same_weights(sample, classes, settings):
    runs = (train("mnist-sample", digits=classes, device=d, epochs=3, **settings) for d in BOTH)
    on_cpu, on_gpu = (run.model for run in runs)
    assert_equal(on_cpu.state_dict(), on_gpu.state_dict())
    assert on_cpu.temperature == on_gpu.temperature
    np.testing.assert_array_equal(on_cpu.predict(sample[2]), on_gpu.predict(sample[2]))


@cuda
@pytest.mark.parametrize("tf32", [False, True])
def test_association_units_are_exact(monkeypatch, tf32):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
    runs = (train("mnist-sample", digits="all", association=True, device=d, epochs=2) for d in BOTH)
    assert_equal(*(run.model.state_dict() for run in runs))


@cuda
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_mlp_learns_the_same_with_its_graph_and_without(monkeypatch, class_weight):
    options = {"digits": "all", "model": "mlp", "device": "cuda", "class_weight": class_weight}
    replayed = train("mnist-sample", epochs=6, **options)
    monkeypatch.setattr(mlp, "Graph", lambda step, *_: step)
    plain = train("mnist-sample", epochs=6, **options)
    assert_equal(replayed.model.state_dict(), plain.model.state_dict())
    assert accuracy_of(replayed) > 0.88


@cuda
@pytest.mark.parametrize("options", ["--model mlp", "--multiclass joint", ""])
def test_a_resumed_run_equals_a_straight_one(command, options):
    start = f"--dataset mnist-sample --digits all --device cuda {options} --epochs"
    straight, half = command(start, "4"), command(start, "2")
    resumed = command("--epochs 4 --device cuda --resume", half.folder)
    assert_equal(load(straight.folder).state_dict(), load(resumed.folder).state_dict())


@cuda
@pytest.mark.parametrize("classes", [2, 3, 10, 50])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_embeddings_on_the_card_learn_as_on_the_cpu(classes, dtype):
    random, y = np.random.default_rng(0), np.arange(4000) % classes
    x = torch.tensor(random.normal(size=(classes, 64))[y] + random.normal(5, 2, (4000, 64)))
    x = x.to(dtype)
    on_cpu, on_gpu = (PerceptronClassifier().fit(x[:3000].to(d), y[:3000]) for d in BOTH)
    assert on_gpu.score(x[3000:].cuda(), y[3000:]) > on_cpu.score(x[3000:], y[3000:]) - 0.01
    np.testing.assert_array_equal(on_gpu.predict(x.cuda()), on_gpu.predict(x))
    sent = PerceptronClassifier(device="cuda").fit(x[:3000], y[:3000])
    np.testing.assert_array_equal(sent.coef_, on_gpu.coef_)
    x[7, 2] = torch.nan
    with pytest.raises(ValueError, match="NaN in row 8, column 3"):
        on_gpu.fit(x.cuda(), y)


@cuda
@pytest.mark.parametrize("data", ["mnist-sample --digits all", "iris --features 1 3"])
def test_a_whole_run(command, cli, data):
    run = command(f"--dataset {data} --device cuda --epochs 2 --validation 0.2")
    assert (run.results["device"], run.results["backend"]) == ("cuda:0", "triton")
    assert cli("evaluate", run.folder).out == cli("evaluate", run.folder, "--device", "cuda").out
    assert load(run.folder).device.type == "cpu"


@cuda
@pytest.mark.parametrize("index", [0, 1])
def test_a_cuda_tensor_stays_on_its_gpu_and_stream(sample, monkeypatch, index):
    if index >= torch.cuda.device_count():
        pytest.skip("one GPU only")
    x, y, *_ = sample
    expected, module = (
        PerceptronClassifier(multiclass="ovr").fit(x, y),
        Perceptron(784, 10).double(),
    )
    monkeypatch.setattr(kernels.cpu, "epoch", None)
    with torch.cuda.stream(torch.cuda.Stream(index)), torch.cuda.device(0):
        rows = torch.from_numpy(x).cuda(index)
        model = PerceptronClassifier(multiclass="ovr").fit(rows, y)
        np.testing.assert_array_equal(model.predict(rows), expected.predict(x))
        fit(module.cuda(index), rows, y)
        assert_equal(module.weight.cpu(), torch.from_numpy(expected.coef_))
    np.testing.assert_array_equal(model.coef_, expected.coef_)


@cuda
@pytest.mark.parametrize("scheme", ["ovo", "joint"])
def test_epochs_launched_after_convergence_do_not_count(sample, scheme):
    x, y = torch.tensor(sample[0][::40]), sample[1][::40]
    on_cpu, on_gpu = (PerceptronClassifier(multiclass=scheme).fit(x.to(d), y) for d in BOTH)
    assert on_gpu.stop_reason_ == "converged" and on_gpu.n_iter_ == on_cpu.n_iter_
    np.testing.assert_array_equal(on_gpu.coef_, on_cpu.coef_)
