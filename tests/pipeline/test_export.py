"""onnxruntime as the judge of `export`."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import dataset, heavy_tailed
from torch_perceptron import PerceptronClassifier, train

KINDS = [
    ("mnist-sample", {"digits": (3, 5)}),
    ("mnist-sample", {"digits": "all"}),
    ("mnist-sample", {"digits": "all", "association": True, "filters": 8}),
    ("mnist-sample", {"digits": "all", "model": "mlp"}),
    ("iris", {}),
    ("iris", {"association": True}),
]


def exported(cli, model, folder):
    model.save(folder / "model.safetensors")
    outcome = cli("export", folder, folder / "model.onnx")
    assert (outcome.status, outcome.err) == (0, "")
    assert b"torch_perceptron/" not in (folder / "model.onnx").read_bytes()
    return onnxruntime.InferenceSession(folder / "model.onnx")


@pytest.mark.parametrize("name, options", KINDS)
def test_onnxruntime_gives_our_answers(cli, tmp_path, name, options):
    model = train(name, epochs=2, device="cpu", **options).model
    session, x = exported(cli, model, tmp_path), dataset(name).test.x.astype(np.float32)
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
    for rows in (x, x[:1]):
        label, probabilities = session.run(["label", "probabilities"], {"x": rows})
        np.testing.assert_array_equal(classes[label], model.predict(rows))
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-4)

    batch = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(model, (torch.tensor(x[:4]),), dynamic_shapes=batch)
    torch.testing.assert_close(program.module()(torch.tensor(x[:9])), model(torch.tensor(x[:9])))


def test_gaps_are_filled_inside_the_graph(cli, tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    y, x[::7, 0] = x.sum(1) > 0, np.nan
    model = train((pd.DataFrame(x, columns=["a", "b"]), y)).model
    x[::5, 1] = np.nan
    [probabilities] = exported(cli, model, tmp_path).run(["probabilities"], {"x": x})
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-4)


def test_damping_is_inside_the_graph(cli, tmp_path):
    x, y = heavy_tailed(2000)
    model, x = train((x, y)).model, x.astype(np.float32)
    assert model.damping
    [probabilities] = exported(cli, model, tmp_path).run(["probabilities"], {"x": x})
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-4)


def test_an_estimator_exports_labels_alone(cli, tmp_path, sample):
    estimator = PerceptronClassifier(max_iter=1).fit(*sample[:2])
    [label] = exported(cli, estimator, tmp_path).run(None, {"x": sample[2].astype(np.float32)})
    np.testing.assert_array_equal(label, estimator.predict(sample[2]))


def test_export_writes_only_onnx_files(cli, digit_model):
    assert cli("export", digit_model, digit_model / "model.safetensors").refused(".onnx")


@pytest.mark.parametrize("gain, offset", [(16, 0), (4, 29_000), (np.float32(2 / 255), -1)])
def test_deep_images_go_in_as_their_files_hold_them(cli, tmp_path, sample, gain, offset):
    x = sample[0][:60].reshape(-1, 28, 28)[:, 4:24, 4:24].astype(np.uint16) * gain + offset
    pictures = [Image.fromarray(image) for image in x]
    model = train((pictures, sample[1][:60] % 2)).model
    rows = x.reshape(60, -1).astype(np.float32)
    [probabilities] = exported(cli, model, tmp_path).run(["probabilities"], {"x": rows})
    np.testing.assert_allclose(probabilities, model.predict_proba(pictures), atol=1e-4)
