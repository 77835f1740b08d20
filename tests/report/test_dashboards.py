"""What TensorBoard, the pictures and the animation tell."""

import io
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tests.helpers import assert_equal, events
from torch_perceptron import InputError, train
from torch_perceptron.report import charts, drawing
from torch_perceptron.report.recorder import Recorder
from torch_perceptron.settings import Settings
from torch_perceptron.training.loader import Loader
from torch_perceptron.training.preview import preview
from torch_perceptron.training.trainer import Trainer

PAIR = "--dataset mnist-sample --epochs 3"
IRIS = (
    "--dataset iris --classes setosa versicolor --features sepal_length petal_length --holdout 0 "
    "--no-standardize --no-shuffle --batch-size 1"
)


def picture(event):
    return np.asarray(Image.open(io.BytesIO(event.encoded_image_string)))


def hparams(folder):
    records = events(folder).PluginTagToContent("hparams").values()
    about, session = (HParamsPluginData.FromString(record) for record in records)
    values = {
        k: v.string_value or v.number_value for k, v in session.session_start_info.hparams.items()
    }
    return values, [metric.name.tag for metric in about.experiment.metric_infos]


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ("", "mnist-sample_0-vs-1_"),
        ("--no-average", "no-average_mnist"),
        ("--model mlp --digits all --epochs 1", "mlp_epochs-1_mnist-sample_10-classes"),
        ("--lr 0.5 --holdout 0.3 --dataset iris", "lr-0.5_holdout-0.3_iris"),
    ],
)
def test_a_name_begins_with_what_differs(cli, tmp_path, options, start):
    data = [] if "iris" in options else ["--dataset", "mnist-sample"]
    outcome = cli("train", *data, "--logdir", tmp_path, *options.split())
    [folder] = tmp_path.iterdir()
    assert folder.name.startswith(start)
    assert (
        options
        in events(folder).Tensors("command/text_summary")[0].tensor_proto.string_val[0].decode()
    )
    assert (
        outcome.out.index("tensorboard --logdir")
        < outcome.out.index("Reload data")
        < outcome.out.index("Stopped")
    )


def test_the_first_screen_and_the_slider(command):
    log = events(command(PAIR).folder)
    tags = sorted(tag for kind in ("images", "scalars", "histograms") for tag in log.Tags()[kind])
    assert tags[:2] == ["_overview/at_a_glance", "_overview/weights"]
    assert [event.step for event in log.Scalars("accuracy/test")] == [1, 2, 3]
    steps = [event.step for event in log.Images("_overview/weights")]
    assert steps[:4] == [0, 1, 2, 3] and steps[-4:] == [1000, 2000, 3000, 3001] and 128 in steps


def test_a_resumed_run_shows_the_accuracy_of_its_own_epochs(tmp_path, monkeypatch):
    first, drawn, draw = train("iris", epochs=3, logdir=tmp_path), [], charts.with_axes
    monkeypatch.setattr(charts, "with_axes", lambda *given: drawn.append(given) or draw(*given))
    train(resume=first.folder, epochs=8, logdir=tmp_path)
    loss, accuracy = ((low, high) for _, low, high, *_ in drawn[-2:])
    assert loss[1][0] == accuracy[1][0] == 8.5 and loss[1][1] < 1 < accuracy[0][1]


def test_the_first_images_are_seen_going_into_the_weights(sample):
    x, y = sample[0][sample[1] < 2], sample[1][sample[1] < 2].astype(int)
    trainer = Trainer(Settings(shuffle=False), Loader(x, y), 2)
    for moment in preview(trainer, [1, 2, 3]):
        added = (2 * y[: moment.rows] - 1) @ x[: moment.rows]
        np.testing.assert_array_equal(32 * moment.model.parameters["weight"][0], added)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "mlp"}, {"penalty": "l1", "batch_size": 1}, {"init": "normal"}],
    ids=str,
)
def test_taking_frames_does_not_change_the_model(tmp_path, options):
    runs = (
        train("mnist-sample", epochs=2, logdir=folder, **options) for folder in (None, tmp_path)
    )
    assert_equal(*(run.model.state_dict() for run in runs))


def test_the_line_stands_still_in_an_epoch_with_no_update(command):
    run = command(IRIS, "--weights 0.01624345 -0.00611756 --lr 0.1")
    *_, before, fifth, sixth = (
        picture(e)[40:] for e in events(run.folder).Images("by_epoch/boundary")
    )
    assert run.results["updates"][-2:] == [1, 0]
    assert np.array_equal(fifth, sixth) and not np.array_equal(before, fifth)


def test_hparams_are_true(command):
    early = command("--dataset mnist-sample --digits 3 5 --validation 0.2 --patience 2")
    (plain, metrics), (mlp, _) = hparams(early.folder), hparams(command(PAIR, "--model mlp").folder)
    assert {name: type(v) for name, v in plain.items()} == {
        name: type(v) for name, v in mlp.items()
    }
    assert mlp["activation"] == mlp["init"] == mlp["average"] == "n/a" != plain["average"]
    assert (
        plain["kept_epoch"] == early.results["kept_epoch"] and metrics[0] == "final/test_accuracy"
    )
    [final] = events(early.folder).Scalars(metrics[0])
    assert final.value == pytest.approx(early.results["test"]["accuracy"])


def test_an_interrupted_run_has_its_last_epoch(command, monkeypatch):
    def epoch(self, epoch, log=Recorder.epoch):
        log(self, epoch)
        if epoch.number == 13:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Recorder, "epoch", epoch)
    run = command("--dataset xor")
    log = events(run.folder)
    assert run.status == 130
    assert log.Images("by_epoch/weights")[-1].step == log.Scalars("loss/train")[-1].step == 13


@pytest.mark.parametrize(
    "names",
    [["犬", "猫"], ["कुत्ता", "बिल्ली"], [f"a very long name of a class, {n}" for n in range(12)]],
)
def test_names_that_a_picture_cannot_show_have_a_key(tmp_path, names):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"長さ": random.random(120), "width": random.random(120)})
    run = train(frame.assign(label=names * (120 // len(names))), epochs=1, logdir=tmp_path)
    expected = {f"#{at}": name for at, name in enumerate(run.model.classes, 1)} | {"[1]": "長さ"}
    assert run.key == expected
    assert (run.folder / "key.txt").read_text("utf-8").count("\n") == len(expected)
    assert len(names) > 2 or all(name in run.folder.name for name in names)
    assert drawing.can_draw("Größe λ Жук") and not any(map(drawing.can_draw, ["長", "ि", "שלום"]))


def test_xor_has_no_test_rows(command):
    assert "test" not in command("--dataset xor").out.partition("Watch")[0].lower()


def test_the_animation_and_the_html(tmp_path):
    logged, run = (train("mnist-sample", epochs=2, logdir=folder) for folder in (tmp_path, None))
    run.save_animation(path := tmp_path / "slides.gif")
    assert path.read_bytes() == (logged.folder / "animation.gif").read_bytes()
    with Image.open(path) as gif:
        assert gif.n_frames == len(events(logged.folder).Images("_overview/weights")) > 8
    with pytest.raises(InputError, match=r"must end in \.gif"):
        run.save_animation(tmp_path / "model.safetensors")
    page = train(([[0], [1]], ["<b>", "<i>"]))._repr_html_()
    assert "&lt;i&gt;" in page and "<i>" not in page and "data:image/png" in page


@pytest.mark.parametrize("seed", range(6))
def test_the_mistakes_are_within_the_theorems_bound(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(60, 3))
    x = x[np.abs(x.sum(1)) > 0.4]
    options = {"bias": seed > 1, "average": seed % 2 == 1, "lr": 0.1 + seed, "standardize": False}
    run = train((x, x.sum(1) > 0), batch_size=1, holdout=0, **options)
    rows = np.column_stack([x, np.full(len(x), seed > 1)])
    w = np.append(run.model.head.weight, run.model.head.bias)
    radius, margin = np.linalg.norm(rows, axis=1).max(), np.abs(rows @ w).min() / np.linalg.norm(w)
    expected = {"radius": radius, "margin": margin, "bound": (radius / margin) ** 2}
    theorem = run.results["theorem"]
    assert theorem == pytest.approx(expected | {"mistakes": sum(run.results["updates"])})
    assert theorem["mistakes"] <= theorem["bound"] and "(R/γ)²" in run.summary


@pytest.mark.parametrize(
    "other",
    [
        {"batch_size": 2},
        {"margin": 1},
        {"init": "uniform"},
        {"class_weight": "balanced"},
        {"epochs": 1},
    ],
    ids=str,
)
def test_no_bound_is_claimed_outside_the_theorem(other):
    assert "theorem" not in train("and", **{"batch_size": 1} | other).results


def test_toys_compile_nothing(tmp_path):
    script = "from torch_perceptron import train\n"
    for name in ("and", "xor", "l-vs-7", "iris"):
        script += f"train({name!r}, logdir={str(tmp_path)!r})\n"
    script += (
        "train('xor', association=True); train('iris', multiclass='ovo', batch_size=1, epochs=3)"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | cache, check=True)
    assert not list((tmp_path / "cache").rglob("*.nb?"))


def test_a_toy_takes_one_thread_and_gives_the_others_back(monkeypatch):
    before, seen = torch.get_num_threads(), set()
    monkeypatch.setattr(Recorder, "epoch", lambda *_: seen.add(torch.get_num_threads()))
    train("iris", epochs=2)
    assert seen == {1} and torch.get_num_threads() == before


def test_the_first_screen_ends_on_the_kept_models_figures(command, monkeypatch):
    titles, draw = [], charts.at_a_glance
    monkeypatch.setattr(charts, "at_a_glance", lambda m, c: titles.append([*c]) or draw(m, c))
    options = "--digits 3 5 --validation 0.2 --patience 3 --no-average"
    results = command("--dataset mnist-sample", options).results
    loss, accuracy = results["loss"][results["kept_epoch"] - 1], results["test"]["accuracy"]
    assert results["kept_epoch"] < len(results["loss"])
    assert titles[-1] == [f"loss {loss:.3g}", f"test accuracy {accuracy:.2%}"]


def test_runs_of_one_name_share_no_row_in_hparams(command):
    _, session = events(command(PAIR).folder).PluginTagToContent("hparams").values()
    start = HParamsPluginData.FromString(session).session_start_info
    assert start.hparams and not start.group_name


def test_two_classes_have_their_own_evidence(monkeypatch):
    run, maps, draw = train("mnist-sample", association=True, epochs=2), [], drawing.heatmap
    monkeypatch.setattr(drawing, "heatmap", lambda m, side: maps.append(m) or draw(m, side))
    run.figure("weights")
    zero, one = (m / m.max() for m in maps)
    assert np.abs(zero - one).max() > 0.2


def test_the_first_classs_words_are_blue():
    texts = ["a fine film", "dull and slow", "fine acting", "a dull plot"]
    page = np.asarray(train((texts, ["good", "bad", "good", "bad"])).figure("weights"))
    blue, red = ((page == colour).all(2).nonzero()[1] for colour in (drawing.BLUE, drawing.RED))
    assert blue.max() < page.shape[1] / 2 < red.min()


@pytest.mark.parametrize(("epochs", "words"), [(19, "last weights get every row"), (2, "No line")])
def test_a_line_that_only_the_average_lacks_counts_as_found(epochs, words):
    assert words in train("and", batch_size=1, epochs=epochs).summary


@pytest.mark.parametrize(("classes", "notes"), [(10, []), (12, ["The first 10 of 12 classes."])])
def test_a_picture_says_when_it_leaves_classes_out(monkeypatch, classes, notes):
    run, given = train((np.eye(classes).repeat(5, 0), np.arange(classes).repeat(5))), []
    monkeypatch.setattr(drawing, "titled", lambda page, *words: given.extend(words) or page)
    run.figure("weights")
    assert given[2:] == notes


def test_a_colour_models_picture_shows_each_class_in_its_colour():
    y = np.arange(80) % 2
    x = np.random.default_rng(0).integers(0, 60, (80, 8, 8, 3), np.uint8)
    x[y == 0, ..., 0] += 190
    x[y == 1, ..., 2] += 190
    page = np.asarray(train((x, y), kind="images").figure("weights"), int)
    redness = page[..., 0] - page[..., 2]
    left, right = np.array_split(redness, 2, axis=1)
    assert (left > 100).sum() == (right < -100).sum() == 112**2
