"""The choice of device and back end, and the waits for the device, on a simulated card."""

import sys

import numpy as np
import pytest
import torch

from tests.helpers import assert_equal, dataset
from tests.kernels.simulated_gpu import CARD, SimulatedGPU
from torch_perceptron import InputError, Perceptron, PerceptronClassifier, fit, kernels, load, train
from torch_perceptron.kernels import devices, eager
from torch_perceptron.pipeline import placement
from torch_perceptron.pipeline.experiment import Experiment
from torch_perceptron.rule import Rule
from torch_perceptron.settings import Options, Settings
from torch_perceptron.training import loader, mlp
from torch_perceptron.training.trainer import Trainer

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")
by_batch, by_unit, common = (
    pytest.importorskip(f"torch_perceptron.kernels.cuda.{name}")
    for name in ("by_batch", "by_unit", "common")
)
DIGITS = dataset("mnist-sample")
LONG = {"epochs": 100_000, "multiclass": "ovo"}  # planned, and never run


@pytest.fixture
def gpu(monkeypatch):
    class Outside:  # the interpreter itself copies tensors about
        def __init__(self, kernel):
            self.kernel = kernel

        def __getitem__(self, grid):
            def launch(**arguments):
                assert all(v.is_cuda for v in arguments.values() if torch.is_tensor(v))
                with torch._C.DisableTorchFunction():
                    self.kernel[grid](**arguments)

            return launch

    for module in (by_batch, by_unit):
        monkeypatch.setattr(module, "_epoch", Outside(module._epoch))
    monkeypatch.setattr(common.Chip, "of", lambda _: common.Chip())
    monkeypatch.setattr(mlp, "Graph", lambda step, *_: step)
    probes = (devices.gpu_obstacle, kernels.triton_obstacle)
    for probe in probes:
        probe.cache_clear()
    with SimulatedGPU(monkeypatch) as card:
        yield card
    for probe in probes:
        probe.cache_clear()


def planned(data=DIGITS, **options):
    """Where a job would run, and what the user is told."""
    data.notes.clear()
    experiment = Experiment(data, Options.of(options))
    return str(experiment.device), experiment.trainer.learner.backend.name, " ".join(data.notes)


def rows(count=48, features=16, classes=3, dtype=np.uint8):
    random = np.random.default_rng(0)
    return (200 * random.random((count, features))).astype(dtype), np.arange(count) % classes


@pytest.mark.parametrize(
    "options",
    [{}, {"association": True}, {"multiclass": "joint", "batch_size": 1, "epochs": 100_000}],
    ids=str,
)
def test_auto_does_not_start_a_gpu_that_would_not_pay(gpu, options):
    gpu.fault = AssertionError("the GPU was started")
    device, backend, note = planned(**options)
    assert (device, backend) == ("cpu", "numba") and "would not repay" in note


def test_auto_keeps_one_unit_and_sparse_rows_on_the_cpu(gpu):
    assert planned(dataset("mnist-sample", (3, 5)), **LONG)[:2] == ("cpu", "numba")
    run = train((["a b", "b c", "c d", "d a"], [0, 0, 1, 1]))
    assert run.results["device"] == "cpu" and "sparse" in run.results["notes"][-1]
    with pytest.raises(InputError, match="sparse data trains on the CPU"):
        train((["a b", "b c", "c d", "d a"], [0, 0, 1, 1]), device="cuda")


@pytest.fixture
def slow_cpu(monkeypatch):
    for rate in ("BYTE_RATE", "PRODUCT_RATE"):
        monkeypatch.setattr(placement, rate, 1e6)


@pytest.mark.parametrize(
    ("options", "backend"),
    [
        ({}, "triton"),
        ({"multiclass": "joint"}, "triton"),
        ({"multiclass": "ovr", "batch_size": 4096}, "triton"),
        ({"model": "mlp"}, "torch"),
    ],
    ids=str,
)
def test_auto_takes_a_gpu_that_pays(gpu, slow_cpu, options, backend):
    assert planned(**options) == ("cuda:0", backend, "")
    assert planned(device="cpu", **options)[::2] == ("cpu", "")


def test_auto_takes_a_gpu_for_a_long_job_at_the_real_rates(gpu, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert planned(**LONG)[:2] == ("cpu", "numba")  # rows of 784 bytes are too narrow to repay it
    assert planned(association=True, **LONG) == ("cuda:0", "triton", "")
    assert planned(association=True, backend="numba", **LONG) == ("cpu", "numba", "")


def test_a_card_that_torch_was_not_built_for(gpu, slow_cpu, command):
    gpu.fault = RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")
    device, backend, note = planned()
    assert (device, backend) == ("cpu", "numba") and "no kernel image" in note
    assert command("--dataset and --device cuda").refused("was asked for", "no kernel image")
    assert devices.choose_device("auto").type == "cpu"


def test_a_card_that_computes_wrongly(gpu, slow_cpu, monkeypatch):
    def epoch(examples, *rest, right=eager.epoch):
        return right(examples._replace(x=examples.x + examples.x.is_cuda), *rest)

    monkeypatch.setattr(eager, "epoch", epoch)
    assert planned() == ("cpu", "numba", "Using the CPU: the GPU gave a wrong result.")


def test_a_card_that_is_full(gpu, slow_cpu):
    gpu.free_memory = 2**20
    assert "too little free memory" in planned()[2]


@pytest.mark.parametrize("cause", ["C compiler", "wrong result"])
@pytest.mark.parametrize("scheme", ["ovo", "joint"])
def test_where_triton_fails_only_auto_falls_back(gpu, slow_cpu, monkeypatch, cause, scheme):
    if cause == "C compiler":
        monkeypatch.setitem(sys.modules, kernels.cuda.__name__, None)
    else:
        for module in (by_batch, by_unit):
            monkeypatch.setattr(module, "epoch", lambda *_: None)
    for options, expected in (({}, ("cpu", "numba")), ({"device": "cuda"}, ("cuda:0", "torch"))):
        *choice, note = planned(multiclass=scheme, **options)
        assert tuple(choice) == expected and cause in note
    with pytest.raises(InputError, match=f"triton back end cannot run.*{cause}"):
        planned(backend="triton", multiclass=scheme)


def test_what_is_named_is_not_replaced(gpu, command):
    assert planned(device="cuda") == planned(backend="triton") == ("cuda:0", "triton", "")
    assert planned(backend="triton", multiclass="joint") == ("cuda:0", "triton", "")
    assert command("--dataset and --device cuda:1").refused("the last GPU here is cuda:0")
    assert command("--dataset and --device cuda --backend numba").refused("runs on the CPU")


def test_no_gpu(command, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")
    assert command("--dataset and --device cuda").refused("no CUDA GPU")
    assert command("--dataset and --backend triton").refused("TRITON_INTERPRET=1")
    assert planned(**LONG) == ("cpu", "numba", "")


@pytest.mark.parametrize(
    ("rule", "features", "units", "whole_chip"),
    [
        (Rule(32), 784, 10, False),
        (Rule(1), 4096, 300, False),
        (Rule(4096), 784, 10, True),
        (Rule(32), 784, 300, True),
        (Rule(1), 4097, 1, True),
        (Rule(1, joint=True), 4, 3, True),
    ],
)
def test_each_job_has_its_kernel(gpu, rule, features, units, whole_chip):
    job = kernels.Job(CARD, rule, features, torch.uint8, units, units)
    backend = kernels.choose_backend(Settings(), job)
    assert backend.epoch is (by_batch if whole_chip else by_unit).epoch


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "options",
    [
        {"multiclass": "ovo"},
        {"multiclass": "ovr", "penalty": "elasticnet", "class_weight": "balanced"},
        {"multiclass": "joint"},
        {"update": "straight-through"},
        {"model": "mlp"},
    ],
    ids=str,
)
@pytest.mark.parametrize("streamed", [False, True])
def test_an_epoch_waits_for_the_device_once(gpu, tmp_path, monkeypatch, dtype, options, streamed):
    if streamed:
        monkeypatch.setattr(loader, "STREAM_ABOVE", 0)
        monkeypatch.setattr(loader, "BLOCK_BYTES", 1024)
    for name, values in zip("Xy", rows(dtype=dtype), strict=True):
        np.save(tmp_path / f"{name}.npy", values)
    options = Options.of({"device": "cuda", "epochs": 3, "batch_size": 8} | options)
    trainer = Experiment(dataset(str(tmp_path / "X.npy")), options).trainer
    assert trainer.train.streamed == streamed
    gpu.waits.clear()
    for _ in trainer.epochs():
        assert len(gpu.waits) == 1, gpu.waits
        assert bool(trainer._prepared) == (not trainer.stop_reason)
        gpu.waits.clear()
    assert len(trainer.history) == 3


@pytest.mark.parametrize("scheme", ["ovo", "joint"])
def test_epochs_that_nobody_watches_share_a_wait(gpu, scheme):
    _, y = rows(24)
    x = rows(24)[0] // 2 + 90 * np.eye(3, 16, dtype=np.uint8)[y]
    settings, results = Settings(epochs=10, batch_size=8, multiclass=scheme), []
    for device in (CARD, torch.device("cpu")):
        trainer = Trainer(settings, loader.Loader(x, y, device=device), 3)
        gpu.waits.clear()
        updates = [epoch.updates for epoch in trainer.epochs(watched=False)]
        assert gpu.waits.count("to the host") <= 5  # one for the epochs; the rest read the model
        results.append((updates, trainer.learner.state.steps, trainer.snapshot().parameters))
    assert 2 < len(updates) < 10  # it converged while later epochs were under way
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("scheme", ["ovo", "joint"])
def test_the_module_and_the_estimator_learn_the_same_on_a_card(gpu, scheme):
    x, y = rows()
    models = [
        PerceptronClassifier(multiclass=scheme, max_iter=2, standardize=False).fit(data, y)
        for data in (x, torch.tensor(x, device="cuda"))
    ]
    np.testing.assert_array_equal(*(model.coef_ for model in models))
    np.testing.assert_array_equal(models[0].predict(x), models[1].predict(torch.tensor(x).cuda()))
    modules = Perceptron(16, 3), Perceptron(16, 3).to("cuda")
    for module in modules:
        fit(module, x, y, epochs=2)
    assert modules[1].weight.is_cuda
    assert_equal(modules[0].weight, modules[1].weight.cpu())


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize(("stored", "device"), [("cpu", "cuda"), ("cuda", "cuda"), ("cuda", "cpu")])
def test_the_estimator_scales_rows_alike_wherever_they_are(gpu, dtype, stored, device):
    x, y = rows(dtype=dtype)
    expected = PerceptronClassifier(max_iter=2).fit(x, y)
    model = PerceptronClassifier(max_iter=2, device=device).fit(torch.tensor(x, device=stored), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-3, atol=1e-7)
    for each, data in ((expected, x), (model, torch.tensor(x, device=stored))):
        each.partial_fit(data, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-3, atol=1e-7)
    np.testing.assert_array_equal(model.predict(data), model.predict(x))


def test_only_fractions_are_summed_in_float32(gpu):
    x, y = rows(dtype=np.float32)
    for values, sums in ((x, torch.float32), (x.round(), torch.float64), (x * 1e20, torch.float64)):
        assert loader.Loader(values, y, device=torch.device("cuda", 0)).resident.sums == sums
    assert loader.Loader(x, y).resident.sums == torch.float64


@pytest.mark.parametrize(
    "data",
    [
        "mnist-sample --digits all --multiclass joint --batch-size 500 --backend torch",
        "mnist-sample --association --filters 4 --backend torch",
        "mnist-sample --model mlp",
        "iris --features 1 3 --multiclass ovo",
        "iris --association",
        "TABLE --label kind --categorical 1",
    ],
)
def test_a_whole_run_on_a_card(gpu, command, cli, iris_csv, data):
    arguments = f"--dataset {data} --epochs 2 --validation 0.2".replace("TABLE", str(iris_csv))
    on_gpu, on_cpu = (command(f"{arguments} --device {device}") for device in ("cuda", "cpu"))
    assert on_gpu.results["device"] == "cuda:0"
    assert on_gpu.results["test"]["accuracy"] == on_cpu.results["test"]["accuracy"]
    folder = on_gpu.folder
    assert cli("evaluate", folder).out == cli("evaluate", folder, "--device", "cuda").out != ""
    assert (load(folder).device.type, load(folder, "auto").device.type) == ("cpu", "cuda")
    assert command("--epochs 3 --device cuda --resume", folder).results["device"] == "cuda:0"
