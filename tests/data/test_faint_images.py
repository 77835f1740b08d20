"""Images with little contrast learn as well as clear ones."""

import numpy as np
import pytest
from PIL import Image

from tests.helpers import assert_equal, read_file
from torch_perceptron import PerceptronClassifier, load, train
from torch_perceptron.pipeline import checkpoint, tensor_file


def faint(x, contrast=0.1):
    return np.rint(200 - contrast * x.astype(float)).astype(np.uint8).reshape(-1, 28, 28)


@pytest.mark.parametrize("contrast", [0.05, 0.25])
def test_pencil_on_grey_paper(sample, tmp_path, contrast):
    x, y, test_x, test_y = sample
    clear = PerceptronClassifier().fit(x[:1000], y[:1000]).score(test_x, test_y)
    x, y, test_x = faint(x[:1000], contrast), y[:1000], faint(test_x, contrast)
    model = load(train((x, y), holdout=0, logdir=tmp_path).folder)
    assert np.mean(model.predict(test_x) == test_y) > clear - 0.02
    estimator = PerceptronClassifier().fit(x.reshape(-1, 784), y)
    assert estimator.score(test_x.reshape(-1, 784), test_y) > clear - 0.03


def test_a_run_of_version_2_resumes_on_raw_pixels(sample, tmp_path):
    data = faint(sample[0][:200]), sample[1][:200] % 2
    first = train(data, epochs=1, standardize=False, logdir=tmp_path)
    file = first.folder / checkpoint.FILE_NAME
    with tensor_file.read(file, checkpoint.FORMAT, checkpoint.VERSION) as (about, tensors):
        del about["options"]["standardize"]
    tensor_file.write(file, checkpoint.FORMAT, 2, about, tensors)
    rest, whole = (
        train(data, epochs=3, resume=first.folder),
        train(data, epochs=3, standardize=False),
    )
    assert_equal(rest.model.state_dict(), whole.model.state_dict())


@pytest.mark.parametrize("beside_bright_ones", [False, True])
def test_files_of_zeros_and_ones(sample, tmp_path, beside_bright_ones):
    masks = (sample[0][:4] > 128).astype(np.uint8)
    masks[0] *= 200 if beside_bright_ones else 1
    for number, mask in enumerate(masks):
        (folder := tmp_path / str(number)).mkdir()
        Image.fromarray(mask.reshape(28, 28)).save(folder / "mask.png")
    rows = read_file(tmp_path)[0]
    np.testing.assert_array_equal(rows.x, masks if beside_bright_ones else 255 * masks)
    np.testing.assert_array_equal(read_file(tmp_path, rows.schema)[0].x, rows.x)
