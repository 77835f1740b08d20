"""The model file, `load`, `predict` and `evaluate`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.helpers import dataset, table
from torch_perceptron import InputError, load, train
from torch_perceptron.pipeline import storage

FIXTURES = Path(__file__).parent / "models"
KINDS = [
    ("iris", {}),
    ("iris", {"model": "mlp"}),
    ("and", {}),
    ("mnist-sample", {"digits": (3, 5)}),
    ("mnist-sample", {"digits": "all"}),
    ("mnist-sample", {"digits": "all", "association": True, "filters": 4}),
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name, options", KINDS)
def test_a_loaded_model_predicts_as_before(tmp_path, name, options, device):
    data, model = dataset(name), train(name, epochs=2, device="cpu", **options).model
    model.save(tmp_path / "model.safetensors")
    again, x = load(tmp_path, device), data.test.x
    np.testing.assert_array_equal(again.predict(x), model.predict(x))
    tolerance = 0 if device == "cpu" else 1e-9
    np.testing.assert_allclose(again.predict_proba(x), model.predict_proba(x), 0, tolerance)
    scores = np.concatenate(list(model.scores(x)))
    np.testing.assert_allclose(again(torch.tensor(x, device=device)).cpu(), scores, atol=1e-9)
    label, probabilities = model.classify(torch.tensor(x))  # the definition, in plain torch
    np.testing.assert_array_equal(np.array(model.classes)[label], model.predict(x))
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-9)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.safetensors")), ids=lambda path: path.stem)
def test_every_released_format_still_opens(path, sample):
    expected = json.loads((FIXTURES / "expected.json").read_text())[path.stem]
    model = load(path)
    x = sample[2][:8] if model.schema.image_shape else dataset("iris").train.x[::19]
    x = expected.get("rows", x)
    assert model.predict(x).tolist() == expected["labels"]
    np.testing.assert_allclose(model.predict_proba(x).max(1), expected["confidence"], atol=1e-6)


def test_the_current_format_has_a_fixture():
    assert list(FIXTURES.glob(f"v{storage.VERSION}-*.safetensors"))


def test_a_model_is_as_readable_as_the_runs_other_files(digit_model):
    assert len({file.stat().st_mode for file in digit_model.iterdir()}) == 1


def test_files_that_are_not_models(cli, tmp_path, digit_model):
    whole, bad = digit_model / "model.safetensors", tmp_path / "bad"
    with safe_open(whole, "pt") as file:
        metadata, tensors = file.metadata(), load_file(whole)
    assert set(tensors) == {"weight", "bias"}
    for write, cause in [
        (lambda: None, "no model at"),
        (lambda: bad.write_bytes(whole.read_bytes()[:-9]), "cut short"),
        (lambda: torch.save(tensors, bad), "not a safetensors file"),
        (lambda: save_file(tensors, bad), "not a torch_perceptron model"),
        (lambda: save_file(tensors, bad, metadata | {"format_version": "99"}), "upgrade"),
        (lambda: save_file(tensors, bad, metadata | {"about": "{}"}), "damaged"),
        (lambda: save_file(tensors | {"bias": torch.ones(3)}, bad, metadata), "damaged"),
        (lambda: save_file(tensors | {"bias": tensors["bias"] / 0}, bad, metadata), "damaged"),
    ]:
        write()
        assert cli("evaluate", bad).refused(cause)


def test_a_failed_save_leaves_the_old_file(tmp_path, digit_model, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    (path := tmp_path / "model.safetensors").write_text("old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError):
        load(digit_model).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_columns_are_matched_by_name(command, cli, tmp_path, iris_csv):
    run, frame = command("--epochs 9 --dataset", iris_csv), pd.read_csv(iris_csv)
    expected = [row["prediction"] for row in table(cli("predict", run.folder, iris_csv))]
    assert np.mean(frame.kind == expected) > 0.9
    shuffled = frame.iloc[:, [3, 1, 0, 2]].rename(columns=str.upper).assign(extra=[1, "a"] * 75)
    assert load(run.folder).predict(shuffled).tolist() == expected
    assert load(run.folder).predict(shuffled.iloc[0]).tolist() == expected[:1]
    for unnamed in (frame.to_numpy()[:, :4], pd.DataFrame(frame.iloc[:, :4].to_numpy())):
        assert load(run.folder).predict(unnamed).tolist() == expected
    path = tmp_path / "new.csv"
    for text in (shuffled.to_csv(sep=";"), frame.iloc[:, :4].to_csv(header=False, index=False)):
        path.write_text(text)
        assert [row["prediction"] for row in table(cli("predict", run.folder, path))] == expected
    path.write_text("5.1,3.5,1.4,0.2")
    assert [row["prediction"] for row in table(cli("predict", run.folder, path))] == ["setosa"]
    path.write_text(shuffled.drop(columns="SEPAL WIDTH").to_csv())
    failed = cli("predict", run.folder, iris_csv, path)
    assert failed.refused("lacks the model's columns sepal width") and not failed.out
    with pytest.raises(InputError, match="takes 4 features"):
        load(run.folder).predict(np.ones((4, 3)))


def test_evaluate_finds_the_same_test_rows(command, cli, iris_csv):
    run = command("--epochs 3 --seed 4 --dataset", iris_csv)
    assert json.loads(cli("evaluate", run.folder, "--json").out) == run.results["test"]
    assert "of 150 wrong" in cli("evaluate", run.folder, "--dataset", iris_csv).out
    iris_csv.write_text(iris_csv.read_text() + "5,3,1,0.2,setosa\n")
    assert cli("evaluate", run.folder).refused("has changed")
    assert cli("evaluate", run.folder, "--dataset", "mnist-sample").refused("features")


def test_a_pair_model_says_what_it_knows(command, cli, tmp_path, sample):
    run = command("--dataset mnist-sample --digits 3 5 --epochs 1")
    np.savez(path := tmp_path / "digits.npz", X=sample[2], y=sample[3])
    predicted = cli("predict", run.folder, path)
    assert "knows only 3 and 5" in predicted.err and len(table(predicted)) == 1000
    assert "Left out 800 rows" in cli("evaluate", run.folder, "--dataset", path).err


def test_users_text_stays_text(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("@rows.csv").write_text("$a^$,_b,label\n0,1,=1+1\n9,2,[red]\x1b[2J$\\bad$\n")
    run = command("--dataset @rows.csv")
    assert run.status == 0 and "\x1b" not in run.out
    first, _ = table(cli("predict", run.folder, "@rows.csv"))
    assert (first["input"], first["prediction"]) == ("'@rows.csv", "'=1+1")


def test_calling_a_loaded_model_never_regroups_rows():
    model = load(FIXTURES / "v1-table.safetensors")
    assert model(torch.ones(4)).equal(model(torch.ones(1, 4)))
    with pytest.raises(InputError, match="takes 4 features"):
        model(torch.ones(4, 3))


def test_a_list_of_pictures_is_prepared_as_each_is_alone(tmp_path, sample, digit_model):
    model, paths = load(digit_model), [str(tmp_path / f"{k}.png") for k in range(4)]
    pictures = [Image.fromarray(255 - row.reshape(28, 28)) for row in sample[2][:4]]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    alone = [model.predict(picture)[0] for picture in pictures]
    assert model.predict(pictures).tolist() == model.predict(paths).tolist() == alone
    assert alone == sample[3][:4].tolist()


def test_dicts_are_rows_with_names(iris_csv):
    run, frame = train(iris_csv), pd.read_csv(iris_csv).iloc[::30, ::-1]
    rows, expected = frame.to_dict("records"), run.model.predict(frame).tolist()
    again = pickle.loads(pickle.dumps(run))
    assert again.model.predict(rows).tolist() == expected and again.summary == run.summary
    assert run.model.predict(rows[0]).tolist() == expected[:1]


def test_a_list_of_words_is_no_text():
    model = train((["a fine film", "a dull plot"], ["good", "bad"])).model
    with pytest.raises(InputError, match="not a list of words"):
        model.predict([["fine", "film"], ["dull"]])


def test_a_test_files_new_categories_are_named(command, tmp_path):
    for name, words in {"old.csv": ("male", "female"), "new.csv": ("M", "F")}.items():
        (tmp_path / name).write_text("sex,label\n" + "{},0\n{},1\n".format(*words) * 6)
    run = command("--dataset", tmp_path / "old.csv", "--test", tmp_path / "new.csv")
    assert "sex is new to the model, and ignored, in 12 rows: M, F." in run.out


def test_a_state_dict_carries_the_temperature():
    rows = dataset("iris").train
    x, y = rows.stored(), rows.labels
    source, target = (torch.nn.Sequential(train((x[::k], y[::k])).model) for k in (1, 3))
    state, own = source.state_dict(), target[0].temperature
    target.load_state_dict({name: t for name, t in state.items() if "calibration" not in name})
    assert target[0].temperature == own != source[0].temperature
    target.load_state_dict(state)
    np.testing.assert_array_equal(target[0].predict_proba(x), source[0].predict_proba(x))
    rows = (torch.tensor(x),)
    assert torch.equal(torch.func.functional_call(target, state, rows), source(*rows))
    torch.export.export(target, rows).module().load_state_dict(state)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("options", [{}, {"model": "mlp"}, {"association": True}], ids=str)
def test_less_precision_keeps_the_answers(tmp_path, half, options):
    rows = dataset("iris").train
    x = 1e5 + rows.stored().astype(float)
    model = train((x, rows.labels), epochs=20, **options).model
    expected = model.predict(x)
    model.to(half).save(tmp_path / "model")
    said = model.predict(x), model.classify(torch.tensor(x))[0], load(tmp_path / "model").predict(x)
    assert all(np.mean(np.asarray(labels) == expected) > 0.97 for labels in said)


def test_an_earlier_state_dict_of_a_text_model_loads():
    model = load(FIXTURES / "v3-text.safetensors")
    state = {n: t for n, t in model.state_dict().items() if not n.endswith(("spelled", "salt"))}
    assert len(state) == len(model.state_dict()) - 2
    assert not model.load_state_dict(state).missing_keys
