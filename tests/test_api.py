"""`train`, and that every front end is the same mechanism."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset

from tests.helpers import assert_equal, table
from torch_perceptron import InputError, Perceptron, PerceptronClassifier, fit, load, train


@pytest.mark.parametrize("classes", [2, 4])
def test_four_front_ends_give_the_same_weights(command, tmp_path, classes):
    random = np.random.default_rng(0)
    x, y = random.integers(-9, 9, (200, 6)).astype(float), np.arange(200) % classes
    np.savez(tmp_path / "rows.npz", X=x, y=y)
    flags = "--holdout 0 --no-standardize --multiclass ovr --seed 3 --epochs 4 --dataset"
    from_command = load(command(flags, tmp_path / "rows.npz").folder).head.state_dict()
    run = train((x, y), holdout=0, standardize=False, multiclass="ovr", seed=3, epochs=4)
    module = Perceptron(6, 1 if classes == 2 else classes, dtype=torch.float64)
    fit(module, x, y, seed=3, epochs=4)
    estimator = PerceptronClassifier(
        standardize=False, multiclass="ovr", random_state=3, max_iter=4
    )
    for head in (run.model.head, module, estimator.fit(x, y).module_):
        assert_equal(head.state_dict(), from_command)


@pytest.mark.parametrize(
    "options, digest",
    [
        ({"digits": (3, 5)}, "b25cf7a1322f2dab"),
        ({"digits": "all"}, "345ee9d575928230"),
        ({"digits": (3, 5, 8)}, "23892e9183ccfbe6"),
    ],
)
def test_pixel_weights_are_those_of_the_first_release(options, digest):
    head = train("mnist-sample", **options).model.head.cpu()
    weights = head.weight.numpy().tobytes() + head.bias.numpy().tobytes()
    assert hashlib.sha256(weights).hexdigest()[:16] == digest


def test_a_path_a_frame_and_arrays_are_the_same_data(iris_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.read_csv(iris_csv)
    forms = [iris_csv, str(iris_csv), frame, (frame.iloc[:, :4].to_numpy(), frame.kind)]
    forms += [(frame.iloc[:, :4], frame.kind), (torch.tensor(forms[-1][0]), list(frame.kind))]
    first, *others = (train(form, epochs=3) for form in forms)
    for run in others:
        assert_equal(run.model.head.state_dict(), first.model.head.state_dict())
        assert run.results["test"] == first.results["test"]
    assert list(tmp_path.iterdir()) == [iris_csv]  # nothing was written


def test_with_a_logdir_it_writes_what_the_command_writes(command, tmp_path):
    by_command = command("--dataset iris --epochs 3")
    run = train("iris", epochs=3, logdir=tmp_path, run_name="mine")
    assert json.loads((run.folder / "results.json").read_text()) == run.results
    assert (
        run.results["command"].startswith("train(")
        and "--epochs 3" in by_command.results["command"]
    )
    assert run.results["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
    for name in ("model.safetensors", "weights.png", "filmstrip.png"):
        assert (run.folder / name).read_bytes() == (by_command.folder / name).read_bytes()
    unlogged = train("iris", epochs=3)
    for name in run.figures:
        assert unlogged.figure(name).tobytes() == run.figure(name).tobytes()


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"epohcs": 3}, "epohcs is not an option"),
        ({"epochs": 0}, "epochs must"),
        ({"model": "mlp", "margin": 1}, "margin does not apply"),
        ({"run_name": "a"}, "only with logdir"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        train("iris", **options)


def test_a_saved_estimator_serves_every_command(cli, tmp_path, iris_csv):
    frame, path = pd.read_csv(iris_csv), tmp_path / "flowers.safetensors"
    estimator = PerceptronClassifier().fit(frame.iloc[:, :4], frame.kind)
    estimator.save(path)
    expected = estimator.predict(frame.iloc[:, :4]).tolist()
    assert load(path).predict(frame.iloc[:, ::-1]).tolist() == expected
    rows = table(cli("predict", path, iris_csv))
    assert [(row["prediction"], row["confidence"]) for row in rows] == [(e, "") for e in expected]
    scores = json.loads(
        cli("evaluate", path, "--dataset", iris_csv, "--label", "kind", "--json").out
    )
    assert scores["accuracy"] == np.mean(frame.kind == expected) and scores["log_loss"] is None
    with pytest.raises(InputError, match="never calibrated"):
        load(path).predict_proba(frame)


def test_torchs_data_sets_and_loaders_give_the_model_of_their_tensors(sample):
    x, y = torch.tensor(sample[0][:300]).view(-1, 1, 28, 28) / 255, torch.tensor(sample[1][:300])
    expected, whole = train((x, y), epochs=2).model, TensorDataset(x, y)
    for data in (whole, Subset(whole, range(300)), DataLoader(whole, 64, True, drop_last=True)):
        assert_equal(train(data, epochs=2).model.state_dict(), expected.state_dict())
        assert_equal(expected.predict(data), expected.predict(x))
    with pytest.raises(InputError, match="picks"):
        train(DataLoader(whole, 64, sampler=range(100)))
    with pytest.raises(InputError, match="differ in shape"):
        train(whole + TensorDataset(x[..., 1:], y))


def test_an_mlp_trains_in_inference_mode():
    with torch.inference_mode():
        x = torch.eye(4).repeat(10, 1)
        assert train((x, x.argmax(1)), model="mlp").results["test"]["accuracy"] == 1


@pytest.mark.parametrize("buffer", [np.zeros(2), torch.zeros(2)])
def test_a_data_set_may_reuse_its_buffer(buffer):
    class Readings(IterableDataset):
        def __iter__(self):
            for number in range(40):
                buffer[0], buffer[1] = number % 2, number / 40
                yield buffer, number % 2

    assert train(Readings()).results["test"]["accuracy"] == 1
