"""Inputs that invite a wrong answer with no message, and properties of every kind of model."""

import json
import multiprocessing
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import accuracy_of, assert_equal, heavy_tailed, labels_of, read_file, table
from torch_perceptron import InputError, Perceptron, PerceptronClassifier, fit, load, train
from torch_perceptron.training import loader


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("stray", [1.0000002, 1.2, -0.1])
def test_images_that_overshoot_their_range(digit_model, sample, stray):
    model, x = load(digit_model), sample[2] / np.float32(255)
    x[0, 300] = stray
    np.testing.assert_array_equal(model.predict(x)[1:], model.predict(sample[2])[1:])
    np.testing.assert_array_equal(model.classify(torch.tensor(x))[0], model.predict(x))


def test_each_image_has_its_own_scale_and_other_scales_are_refused(digit_model, sample):
    model, x = load(digit_model), sample[2][:50]
    mixed = np.concatenate([x, x / 255])
    np.testing.assert_array_equal(model.predict(mixed), np.tile(model.predict(x), 2))
    for other in ((x / 255 - 0.13) / 0.31, x / 127.5 - 1, x * 257.0):
        with pytest.raises(InputError, match="from 0 to 255 or from 0 to 1"):
            model.predict(other)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_files_size_does_not_change_its_kind(tmp_path, sample, monkeypatch, order):
    images = np.asarray(sample[0][:900].reshape(-1, 28, 28) / np.float32(255), order=order)
    np.save(tmp_path / "X.npy", images)
    np.save(tmp_path / "y.npy", sample[1][:900])
    held = train(tmp_path / "X.npy", shuffle=False)
    monkeypatch.setattr(loader, "STREAM_ABOVE", 1000)
    streamed = train(tmp_path / "X.npy", shuffle=False)
    assert streamed.model.schema == held.model.schema and held.model.schema.image_shape == (28, 28)
    assert streamed.model.head.weight.equal(held.model.head.weight)
    assert streamed.figure("mistakes").tobytes() == held.figure("mistakes").tobytes()


def test_a_square_table_is_no_image(tmp_path, random):
    x = np.column_stack([random.integers(2, size=(2000, 99)), random.integers(90, 201, 2000)])
    y = x[:, :9].sum(1) > 4
    np.savez(tmp_path / "rows.npz", X=x, y=y)
    np.savetxt(tmp_path / "rows.csv", np.column_stack([x, y]), "%d", ",")
    for run in (train(tmp_path / "rows.npz"), train(tmp_path / "rows.csv", label=-1)):
        assert run.model.schema.image_shape is None and accuracy_of(run) > 0.95
    assert train((x, y), kind="images", epochs=1).model.schema.image_shape == (10, 10)


@pytest.mark.parametrize("kind", [None, "images"])
def test_counts_get_one_answer_alone_or_together(random, kind):
    x = random.poisson(random.choice([0.02, 30], (400, 1)) * random.random((400, 400)) ** 4 * 5)
    model = train((x.clip(max=255), random.integers(2, size=400)), kind=kind).model
    rows = x.clip(max=255)
    assert [model.predict(row)[0] for row in rows] == model.predict(rows).tolist()


@pytest.mark.parametrize("names", [["column height", "column width", "c"], ["2", "1", "0"]])
def test_swapped_columns_go_by_name(cli, command, tmp_path, random, names):
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=names)
    frame.assign(label=frame[names[0]] > frame[names[2]]).to_csv(tmp_path / "a.csv", index=False)
    frame[names[::-1]].to_csv(tmp_path / "b.csv", index=False)
    run = command("--dataset", tmp_path / "a.csv")
    first, second = (table(cli("predict", run.folder, tmp_path / f"{n}.csv")) for n in "ab")
    assert [r["prediction"] for r in first] == [r["prediction"] for r in second]
    assert {row["prediction"] for row in first} == {"True", "False"}


def test_a_renamed_pixel_column_is_named(sample):
    frame = pd.DataFrame(sample[0][:200]).add_prefix("pixel")
    model = train((frame, sample[1][:200]), epochs=1).model
    with pytest.raises(InputError, match=r"lacks the model's columns pixel7$"):
        model.predict(frame.iloc[:, ::-1].rename(columns={"pixel7": "other"}))


@pytest.mark.parametrize(
    "name, values, place",
    [
        ("customerid", 1000 + 7 * np.arange(300), 0),
        ("Sample code number", np.sort(np.random.default_rng(0).integers(10**6, size=300)), 0),
        ("id", np.arange(300.0), 0),
        ("n", np.arange(300), 1),
        ("countdown", np.arange(300)[::-1], 2),
        ("ticket", np.sort(np.random.default_rng(0).integers(10**6, size=300)), 0),
    ],
)
def test_a_number_that_follows_the_rows_is_left_out(tmp_path, random, name, values, place):
    frame = pd.DataFrame(random.normal(size=(300, 3)), columns=list("abc"))
    frame.insert(place, name, values)
    frame.assign(label=np.arange(300) // 150).to_csv(tmp_path / "sorted.csv", index=False)
    run = train(tmp_path / "sorted.csv")
    assert f"{name} (identifier)" in run.results["notes"][1] and accuracy_of(run) < 0.7


@pytest.mark.parametrize("rows, rising", [(30, True), (2000, False)])
def test_a_table_sorted_by_a_measurement_keeps_it(random, rows, rising):
    income = random.integers(20_000, 90_000, rows)
    frame = pd.DataFrame({"income": income, "other": random.random(rows)})
    frame["label"] = income + random.normal(0, 12_000, rows) > 55_000
    frame = frame.sort_values("income", ascending=rising)
    frame["created"] = 1_700_000_000 + np.cumsum(random.integers(1, 900, rows))
    frame["n"] = np.arange(rows)
    assert train(frame).model.schema.columns == ("income", "other")


def test_a_measurement_named_no_is_a_feature(random):
    frame = pd.DataFrame({"NO": random.integers(40, size=100), "CO": random.random(100)})
    assert train(frame.assign(label=frame.NO > 20)).model.schema.columns == ("NO", "CO")


@pytest.mark.parametrize("word", ["Total", ""])
def test_a_row_of_totals_gets_no_prediction(command, cli, iris_csv, word):
    run, sums = command("--epochs 1 --dataset", iris_csv), pd.read_csv(iris_csv).iloc[:, :4].sum()
    iris_csv.write_text(iris_csv.read_text() + ",".join([*map("{:.1f}".format, sums), word]))
    assert cli("predict", run.folder, iris_csv).refused("row 152", "totals")
    assert command("--dataset", iris_csv).refused("row 152", "totals")


def save_images(root, folders, value=lambda folder: 0, mode="L"):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        Image.new(mode, (9, 9), value(folder)).save(root / folder / "one.png")


def test_split_folders_are_the_split_or_a_message(tmp_path):
    save_images(
        tmp_path / "a", [f"{s}_set/{s}_set/{c}" for s in ("training", "test") for c in "xy"]
    )
    assert [labels_of(rows) for rows in read_file(tmp_path / "a")] == [["x", "y"]] * 2
    save_images(tmp_path / "b", [f"{part}/{label}" for part in ("2023", "2024") for label in "xy"])
    with pytest.raises(InputError, match="splits or classes"):
        read_file(tmp_path / "b")
    save_images(tmp_path / "c", ["training_set", "test_set"])
    with pytest.raises(InputError, match="has no label"):
        read_file(tmp_path / "c")


@pytest.mark.parametrize("unlabelled", ["test/test", "test/unknown", "test1"])
def test_folders_that_are_no_classes_are_left_out(tmp_path, unlabelled):
    save_images(tmp_path, ["train/x", "train/y", "train/copy/x", "train/copy/y", unlabelled])
    rows, test = read_file(tmp_path)
    assert (labels_of(rows), test) == (["x", "y"], None)


def test_numbered_sessions_are_no_copy_of_numbered_classes(tmp_path):
    save_images(tmp_path, ["0/1", "0/2", "1", "2", "3/1", "3/2"])
    assert set(labels_of(read_file(tmp_path)[0])) == {0, 1, 2, 3}


def test_train_and_test_are_never_learnt_as_classes(tmp_path):
    save_images(tmp_path, ["train", "test1"])
    with pytest.raises(InputError, match="has no label"):
        read_file(tmp_path)


def test_deep_images_share_one_scale(tmp_path):
    save_images(tmp_path, ["200", "300", "4000"], int, "I;16")
    rows, _ = read_file(tmp_path)
    assert rows.x[:, 0].tolist() == [12, 19, 249]  # twelve bits
    assert read_file(tmp_path / "200/one.png", rows.schema, labelled=False)[0].x[0, 0] == 12


def sure_answers_are_right(model, x, y):
    sure = model.predict_proba(x).max(1) >= 0.99
    return not sure.any() or np.mean(model.predict(x)[sure] == y[sure]) >= 0.97


@pytest.mark.parametrize(
    "options", [{}, {"margin": 0}, {"activation": "sigmoid"}, {"model": "mlp"}]
)
def test_confidence_on_wide_rows_and_on_noise(random, options):
    y = random.integers(2, size=5500)
    noise = random.normal(size=(5500, 384))
    x = noise + 0.1 * y[:, None] * random.normal(size=384)
    assert sure_answers_are_right(train((x[:500], y[:500]), **options).model, x[500:], y[500:])
    claims = train((noise[:500], y[:500]), **options).model.predict_proba(noise[500:]).max(1)
    assert np.median(claims) < 0.7


@pytest.mark.parametrize("options", [{}, {"backend": "torch"}, {"model": "mlp"}], ids=str)
def test_a_callers_autocast_changes_no_weight(sample, options):
    rows = sample[0][:500], sample[1][:500]
    expected = train(rows, epochs=2, **options).model
    with torch.autocast("cpu"):
        model = train(rows, epochs=2, **options).model
    assert_equal(model.state_dict(), expected.state_dict())


@pytest.mark.parametrize("rows", [1000, 5000])
def test_confidence_on_digits(sample, rows):
    model = train((sample[0][:rows], sample[1][:rows])).model
    assert sure_answers_are_right(model, *sample[2:])
    claimed, right = model.predict_proba(sample[2]).max(1), model.predict(sample[2]) == sample[3]
    assert claimed.mean() == pytest.approx(right.mean(), abs=0.05)


def test_rows_that_were_trained_on_are_never_called_a_test(command, cli, iris_csv):
    run = command("--epochs 2 --dataset", iris_csv)
    again = cli("evaluate", run.folder, "--dataset", iris_csv)
    assert "test" not in again.out.lower() and "was trained on" in again.err
    for same in (command("--dataset", iris_csv, "--test", iris_csv), command("--dataset xor")):
        assert "Test accuracy" not in same.out and "test rows" not in same.out


def test_an_edit_anywhere_in_the_training_file_is_noticed(command, cli, tmp_path, random):
    x, path = random.normal(size=(3000, 300)), tmp_path / "rows.npz"
    np.savez(path, X=x, y=np.arange(3000) % 2)
    run = command("--epochs 1 --dataset", path)
    x[-1, -1] += 1
    np.savez(path, X=x, y=np.arange(3000) % 2)
    assert cli("evaluate", run.folder).refused("has changed")


def test_the_summary_shows_the_baseline_and_the_rare_class(random):
    run = train((random.normal(size=(1000, 2)), np.where(np.arange(1000) < 100, "yes", "no")))
    assert "90.00%  (always answering no)" in run.summary
    assert "Rare class recall" in run.summary and "(yes, 20 rows)" in run.summary


@pytest.mark.parametrize(
    "labels",
    [
        ("café", "한"),
        ("cafe\u0301", "x"),
        ("New\xa0York", "東\u3000京"),
        ("a\u200db", "two\nlines"),
    ],
)
def test_labels_come_back_as_they_were_written(command, cli, tmp_path, labels):
    path = tmp_path / "New\xa0York.csv"
    pd.DataFrame({"Length\n(cm)": [0.5, 9.5] * 4, "label": labels * 4}).to_csv(path, index=False)
    run = command("--dataset", path)
    rows = table(cli("predict", run.folder, path))
    assert run.status == 0 and {row["input"] for row in rows} == {str(path)}
    assert tuple(row["prediction"] for row in rows) == labels * 4


def test_predictions_are_utf_8_on_any_console(tmp_path):
    train(([[0.5], [9.5]], ["한", "é"])).model.save(tmp_path)
    (tmp_path / "new.csv").write_text("0.5\n9.5\n")
    arguments = [
        sys.executable,
        "-m",
        "torch_perceptron",
        "predict",
        tmp_path,
        tmp_path / "new.csv",
    ]
    output = subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert [line.split(",")[2] for line in output.decode().splitlines()[1:]] == ["한", "é"]


def test_booleans_stay_booleans(tmp_path):
    frame = pd.DataFrame({"a": [0.5, 9.5], "label": [True, False]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    for data in (frame, tmp_path / "a.csv", (frame[["a"]].to_numpy(), frame.label)):
        train(data).model.save(tmp_path)
        said = load(tmp_path).predict([[0.5], [9.5]])
        assert said.dtype == bool and said.tolist() == [True, False]


def test_one_long_label_is_stored_once(tmp_path):
    (path := tmp_path / "long.csv").write_text(
        "a,label\n" + "0.5,x\n" * 100_000 + f"9,{'y' * 1000}\n" * 9
    )
    train(path, epochs=1)  # so that compiling is not measured
    tracemalloc.start()
    assert len(train(path, epochs=1).model.predict(path)) == 100_009
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


def test_fit_refuses_a_one_vs_one_head(digit_model, sample):
    with pytest.raises(InputError, match="resume"):
        fit(load(digit_model).head, *sample[:2])


def test_a_named_label_with_a_test_array(command, iris_csv, tmp_path):
    frame = pd.read_csv(iris_csv)
    np.save(tmp_path / "X.npy", frame.iloc[::2, :4].to_numpy())
    np.save(tmp_path / "y.npy", np.array(list(frame.kind[::2])))
    run = command("--label kind --dataset", iris_csv, "--test", tmp_path / "X.npy")
    assert run.results["test"]["accuracy"] > 0.9


def test_a_damaged_kernel_cache_means_compiling_again(tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(
        "from torch_perceptron.kernels.jit import compiled\n"
        "@compiled\ndef f(x): return x + 1\nprint(f(1))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for damaged in ("*.nbc", "*.nbi", None):
        assert subprocess.check_output([sys.executable, script], env=environment).strip() == b"2"
        if damaged:
            [file] = tmp_path.rglob(damaged)
            file.write_bytes(file.read_bytes()[:20])


def people(rows=240):
    random = np.random.default_rng(1)
    kind = random.integers(4, size=rows)
    words = np.array(["red apple pie", "green pear tart", "blue plum jam", "black fig cake"])
    return pd.DataFrame(
        {
            "height": (kind + random.normal(size=rows)).round(3),
            "age": np.where(
                random.random(rows) < 0.1, np.nan, random.integers(20, 60, rows) + kind
            ),
            "town": random.choice(["Ely", "Rye", "Ayr", None], rows),
            "note": [
                f"they like {words[k]} a lot, {n} times"
                for k, n in zip(np.roll(kind, 1) // 3 * kind, kind.cumsum() % 7, strict=True)
            ],
            "label": np.array(list("wxyz"))[kind],
        }
    )


MODELS = {
    "numbers": {"features": ("height", "age")},
    "categories": {"exclude": "note"},
    "text": {},
    "association": {"exclude": "note", "association": True},
    "joint": {"exclude": "note", "multiclass": "joint"},
    "mlp": {"model": "mlp"},
    "pixels": {},
    "filters": {"association": True, "filters": 4},
}


@pytest.fixture(scope="module", params=MODELS)
def trained(request, tmp_path_factory, sample):
    """A saved model's folder, and labelled rows for it."""
    frame, folder = people(), tmp_path_factory.mktemp(request.param)
    if request.param in ("pixels", "filters"):
        frame = pd.DataFrame(sample[0][:120]).add_prefix("pixel").assign(label=sample[1][:120])
    train(frame, epochs=3, device="cpu", **MODELS[request.param]).model.save(folder)
    return folder, frame


def test_a_row_alone_gets_its_answer_in_any_batch(trained):
    model, frame = load(trained[0]), trained[1]
    labels, probabilities = model.predict(frame), model.predict_proba(frame)
    for rows in (*np.arange(12)[:, None], np.random.default_rng(0).permutation(100)[:37]):
        np.testing.assert_array_equal(model.predict(frame.iloc[rows]), labels[rows])
        np.testing.assert_allclose(
            model.predict_proba(frame.iloc[rows]), probabilities[rows], atol=1e-7
        )


def test_every_form_of_the_rows_gets_the_same_answers(trained, cli, tmp_path):
    (folder, frame), path = trained, tmp_path / "rows.csv"
    model, shuffled = load(folder), frame.sample(frac=1, axis=1, random_state=0)
    expected = model.predict(frame)
    np.testing.assert_array_equal(model.predict(shuffled), expected)
    np.testing.assert_array_equal(
        model.predict(frame[list(model.schema.columns)].to_numpy()), expected
    )
    shuffled.to_parquet(tmp_path / "rows.parquet")
    for file, text in [
        (path, shuffled.to_csv(index=False)),
        (path, frame.to_csv(index=False, header=False)),
        (path, "A title\n\n" + shuffled.rename(columns=str.upper).to_csv(sep=";", decimal=",")),
        (path, shuffled.to_csv(sep="\t", na_rep="NA", lineterminator="\r\n")),
        (tmp_path / "rows.parquet", None),
    ]:
        if text:
            file.write_bytes(text.encode())
        said = [row["prediction"] for row in table(cli("predict", folder, file))]
        assert said == list(map(str, expected)) == list(map(str, model.predict(file)))
        scores = json.loads(cli("evaluate", folder, "--dataset", file, "--json").out)
        assert scores["accuracy"] == np.mean(expected == frame.label)


def answers(model, frame):
    return model.predict(frame).tolist(), model.predict_proba(frame).tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_worker_answers(trained):
    model, frame = load(trained[0]), pd.concat([trained[1]] * 100)
    expected, forking = answers(model, frame), multiprocessing.get_context("fork")
    worker = forking.Process(target=lambda: os._exit(answers(model, frame)[0] != expected[0]))
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_a_few_wild_rows_do_not_make_every_answer_a_toss_up(random):
    x, unseen = random.normal(size=(2, 3000, 5))
    y, truth = (rows[:, 0] + 0.3 * random.normal(size=3000) > 0 for rows in (x, unseen))
    x[::200] *= 40
    y[::400] ^= True
    probabilities = train((x, y), holdout=0).model.predict_proba(unseen)
    right = np.mean(probabilities.argmax(1) == truth)
    assert right - 0.1 < probabilities.max(1).mean() < right


def test_rows_that_are_merely_far_out_claim_no_certainty(tmp_path):
    x, y = heavy_tailed(6000)
    model, x, y = train((x[:3000], y[:3000]), holdout=0).model, x[3000:], y[3000:]
    claims = model.predict_proba(x)
    wrong = claims.argmax(1) != y
    assert np.sum(wrong & (claims.max(1) >= 0.99)) <= 1
    assert (np.diff(claims[model.decision_function(x).argsort(), 1]) > 0).all()
    model.save(tmp_path)
    other = train((x, y)).model
    other.load_state_dict(model.state_dict())
    for copy in (load(tmp_path), other):
        np.testing.assert_array_equal(copy.predict_proba(x), claims)


def test_a_few_heavy_tailed_rows_earn_no_certainty():
    x, y = heavy_tailed(6000)
    sure_and_wrong = 0
    for first in range(0, 1000, 50):
        model = train((x[first : first + 50], y[first : first + 50]), holdout=0).model
        sure_and_wrong += np.sum(
            model.predict_proba(x[1000:])[np.arange(5000), 1 - y[1000:]] < 0.01
        )
    assert sure_and_wrong < 10


def test_an_embeddings_dead_unit_is_not_magnified():
    random, y = np.random.default_rng(0), np.arange(400) % 4
    x = random.normal(size=(400, 256)) + random.normal(size=(4, 256))[y]
    x[:, 7] *= 1e-30
    for model in (PerceptronClassifier().fit(x, y), train((x, y)).model):
        assert (model.predict(x + 1e-9) == y).mean() > 0.99


def test_a_flag_beside_many_large_columns_is_no_dead_unit(random):
    y = np.arange(2000) % 2
    x = np.c_[random.normal(1e6, 1e5, (2000, 256)), y]
    assert accuracy_of(train((x, y))) > 0.95


def test_fit_suits_a_few_pixels_divided_by_255(sample):
    x, y = map(torch.as_tensor, sample[:2])
    scores = []
    for margin in (None, 0):
        fit(unit := Perceptron(784, 10), x[:1000] / 255, y[:1000], margin=margin)
        scores.append((unit.score(x[1000:] / 255).argmax(1) == y[1000:]).float().mean())
    assert scores[0] > scores[1]


def test_a_list_of_tensors_and_one_grid():
    x, y = torch.randn(30, 3, 4, 4, requires_grad=True), np.arange(30) % 2
    model = train((list(x.bfloat16()), y)).model
    assert model.predict(x[0]).tolist() == model.predict(x)[:1].tolist()


def test_fit_refuses_a_parametrization():
    unit = torch.nn.utils.parametrizations.weight_norm(Perceptron(2, init="normal"))
    with pytest.raises(InputError, match="parametrization"):
        fit(unit, torch.eye(2), [0, 1])


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_fit_never_moves_one_frozen_parameter(frozen):
    unit = Perceptron(2)
    getattr(unit, frozen).requires_grad_(False)
    with pytest.raises(InputError, match="frozen"):
        fit(unit, torch.eye(2), [0, 1])


def test_flat_colour_rows_in_torch_order_are_refused(sample, random):
    tinted = sample[0][::20].reshape(-1, 1, 28, 28) * random.uniform(0.5, 1, (1, 3, 1, 1))
    x = torch.tensor(tinted).round()
    model, flat = train((x, sample[1][::20]), epochs=2).model, x.movedim(1, 3).flatten(1)
    for method in (model.predict, model):
        assert_equal(method(flat), method(x))
        for rows in (x.flatten(1), x[0].flatten(), x.flatten(1).byte()):
            with pytest.raises(InputError, match=r"colour by colour.*\(-1, 3, 28, 28\)"):
                method(rows)
    torch.testing.assert_close(torch.vmap(model)(flat)[:, 0], model(x))
    checks = np.indices((28, 28)).sum(0) % 2
    spectrogram = random.integers(250, size=(28, 1, 1)) + random.integers(5, size=(28, 28, 1))
    for odd in (
        spectrogram,
        checks[..., None] * 255,
        np.zeros(1),
        random.integers(256, size=(28, 28, 3)),
    ):
        image = np.broadcast_to(odd, (28, 28, 3))
        assert_equal(model.predict(image.ravel()), model.predict(image))


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    code = """if True:
        import threading, numpy, torch
        from torch_perceptron import PerceptronClassifier
        torch.set_num_threads(2)
        x, y = numpy.random.default_rng(0).normal(size=(70_000, 30)), numpy.arange(70_000) % 4
        fit = lambda: print(PerceptronClassifier(max_iter=2, penalty="l2").fit(x, y).n_iter_)
        fit()
        threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["2", "2"]


def test_a_named_column_of_tiny_values_is_no_dead_unit_and_no_total(random):
    y = np.arange(400) % 2
    frame = pd.DataFrame(random.normal(size=(400, 200))).add_prefix("band")
    molar = (random.normal(5, 1, 400) + 5 * y) * 1e-12
    assert accuracy_of(train(frame.assign(conc_M=molar, label=y))) > 0.9
    assert accuracy_of(train(pd.DataFrame({"a": molar, "b": molar[::-1], "label": y}))) > 0.9


def test_few_rows_on_a_drifting_baseline(random):
    y = np.arange(2100) % 2
    x = random.normal(size=(2100, 100)) + random.normal(0, 10, (2100, 1))
    x += y[:, None] * random.normal(0, 0.4, 100)
    assert PerceptronClassifier().fit(x[:100], y[:100]).score(x[100:], y[100:]) > 0.87


def test_a_rare_class_among_many_features_is_found(random):
    x = random.normal(size=(6000, 300))
    score = x[:, :30].sum(1)
    y = score > np.quantile(score, 0.96)
    assert PerceptronClassifier().fit(x[:2000], y[:2000]).predict(x[2000:])[y[2000:]].mean() > 0.2


def test_windows_of_a_few_sensors_are_no_images(random):
    y = np.arange(900) % 2
    windows = random.normal(size=(900, 32, 6)) * [40, 40, 40, 2, 2, 2] + 0.7 * y[:, None, None]
    assert accuracy_of(train(((windows + 128).clip(0, 255).astype(np.uint8), y))) > 0.85


def test_a_rare_class_that_is_mostly_noise_gets_no_more_epochs(random):
    x = random.normal(size=(5000, 100))
    y = x[:, 0] + random.normal(0, 2, 5000) > 3.6
    assert PerceptronClassifier().fit(x, y).n_iter_ == 10
    assert len(train((x[:2500], y[:2500]), model="mlp").history) == 20
