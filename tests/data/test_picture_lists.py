"""Images whose labels are in a table, as competitions and labelling tools hand them out."""

import pandas as pd
import pytest
from PIL import Image

from tests.helpers import accuracy_of, assert_equal, table
from torch_perceptron import InputError, load, train

NAMES = ["zero", "one", "two"]


@pytest.fixture
def labels(sample, tmp_path):
    """Of photos/train/0.png and so on. photos/test has other images of the same names."""
    x, y = (part[sample[1] < 3][:180] for part in sample[:2])
    for at, row in enumerate(x):
        file = tmp_path / "photos" / ("train" if at < 150 else "test") / f"{at % 150}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(28, 28)).save(file)
    return [NAMES[digit] for digit in y]


def listed(file, labels, cell="{}", header="id,kind\n"):
    file.write_text(header + "".join(f"{cell.format(at)},{y}\n" for at, y in enumerate(labels)))
    return file


@pytest.mark.parametrize(
    ("cell", "header"),
    [
        ("{}", "id,kind\n"),
        ("{}", "ImageId,label\n"),
        ("{}.png", "name,kind\n"),
        ("{}.png", ""),
        ("./photos/train/{}.png", "path,kind\n"),
        ("train\\{}.png", "path,kind\n"),
        ("/another/machine/photos/train/{}.png", "path,kind\n"),
    ],
)
def test_a_list_gives_the_model_of_its_images(tmp_path, labels, cell, header):
    files = [tmp_path / "photos" / "train" / f"{at}.png" for at in range(150)]
    expected = train((files, labels[:150]))
    run = train(listed(tmp_path / "train.csv", labels[:150], cell, header))
    assert_equal(run.model.state_dict(), expected.model.state_dict())
    assert accuracy_of(run) > 0.8


@pytest.mark.parametrize(("cell", "header"), [("{}", "id,kind\n"), ("{}.png", "")])
def test_lists_are_tested_on_evaluated_and_predicted(tmp_path, labels, cli, cell, header):
    training = listed(tmp_path / "train.csv", labels[:150], cell, header)
    test = listed(tmp_path / "test.csv", labels[150:], cell, header)
    run = train(training, test=test, logdir=tmp_path / "runs")
    for data in ([], ["--dataset", test]):
        assert f"{accuracy_of(run):.2%}" in cli("evaluate", run.folder, *data).out
    answers = table(cli("predict", run.folder, test, "--keep", "1"))
    files = [tmp_path / "photos" / "test" / f"{at}.png" for at in range(30)]
    assert [row["input"] for row in answers] == list(map(str, files))
    assert [row["prediction"] for row in answers] == list(load(run.folder).predict(files))
    assert answers[7]["id" if header else "column 1"] == cell.format(7)


def test_other_columns_are_learnt_unless_images_are_asked_for(tmp_path, labels):
    file = tmp_path / "train.csv"
    names = [f"{at}.png" for at in range(150)]
    pd.DataFrame({"file": names, "size": [1.5, 2.5] * 75, "label": labels[:150]}).to_csv(file)
    assert train(file).model.schema.columns == ("size",)
    assert train(file, kind="images").model.schema.image_shape == (28, 28)


def test_a_lost_or_doubtful_image_is_named(tmp_path, labels):
    with pytest.raises(InputError, match=r"row 2, column 'id': '0' could be .*test.* or .*train"):
        train(listed(tmp_path / "labels.csv", labels[:150]))
    with pytest.raises(InputError, match="could be"):
        train(listed(tmp_path / "latest.csv", labels[:150]))
    with pytest.raises(InputError, match="row 32, column 'id': '30' names no image"):
        train(listed(tmp_path / "test.csv", labels[:150]))
    (tmp_path / "photos" / "train" / "7.png").unlink()
    with pytest.raises(InputError, match="row 9, column 'id': '7' names no image"):
        train(listed(tmp_path / "train.csv", labels[:150]))


def test_a_split_is_a_whole_word_in_any_part_of_the_path(tmp_path, labels):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / "photos" / split).rename(tmp_path / split / "valley")
    assert (
        accuracy_of(train(listed(tmp_path / "myTrainingSet.csv", labels[:150], "valley/{}.png")))
        > 0.8
    )
    (tmp_path / "test" / "valley").rename(tmp_path / ".gone")
    (tmp_path / "train" / "valley").rename(tmp_path / "valley")
    assert accuracy_of(train(listed(tmp_path / "train.csv", labels[:150]))) > 0.8


def test_a_list_may_be_split_by_hand(tmp_path, labels):
    frame = pd.DataFrame({"id": range(150), "label": labels[:150]})
    (tmp_path / "photos" / "test").rename(tmp_path / ".gone")
    frame[:120].to_csv(tmp_path / "trainlabels.csv", index=False)
    frame[120:].to_csv(tmp_path / "test.csv", index=False)
    assert accuracy_of(train(tmp_path / "trainlabels.csv", test=tmp_path / "test.csv")) > 0.8


def test_images_may_lie_outside_the_lists_folder(tmp_path, labels):
    files = [str(tmp_path / "photos" / "train" / f"{at}.png") for at in range(150)]
    frame = pd.DataFrame({"path": files, "label": labels[:150]})
    (tmp_path / "lists").mkdir()
    frame.to_csv(tmp_path / "lists" / "train.csv", index=False)
    beside = listed(tmp_path / "lists" / "near.csv", labels[:150], "photos/train/{}.png")
    expected = train((files, labels[:150])).model.state_dict()
    for data in (frame, tmp_path / "lists" / "train.csv", beside):
        assert_equal(train(data).model.state_dict(), expected)


def test_a_written_folder_is_never_dropped(tmp_path, labels):
    with pytest.raises(InputError, match=r"'other/0\.png' names no image"):
        train(listed(tmp_path / "photos" / "train" / "list.csv", labels[:150], "other/{}.png"))


def test_the_column_is_chosen_by_the_user_and_remembered(tmp_path, labels):
    frame = pd.DataFrame({"id": range(149, -1, -1), "image_id": range(150), "label": labels[:150]})
    frame.to_csv(file := tmp_path / "train.csv", index=False)
    with pytest.raises(InputError, match="each of 'id', 'image_id' has images"):
        train(file)
    for options in ({"exclude": ["id"]}, {"features": ["image_id"], "kind": "images"}):
        assert (train(file, **options).model.predict(file) == frame.label).mean() > 0.9


def test_one_hot_labels_and_a_wide_submission(tmp_path, labels):
    frame = pd.get_dummies(pd.Series(labels[:150]), dtype=float).assign(unknown=0.0)
    frame.to_csv(tmp_path / "train.csv", index_label="image")
    model = train(tmp_path / "train.csv", label="one").model
    pd.DataFrame(0.5, range(30), list(map("p{}".format, range(120)))).to_csv(
        tmp_path / "sampleSubmission.csv", index_label="image"
    )
    answers = model.predict(tmp_path / "sampleSubmission.csv")
    assert (answers == [label == "one" for label in labels[150:]]).mean() > 0.9


def test_images_inside_a_parquet_file(tmp_path, labels):
    files = [tmp_path / "photos" / "train" / f"{at}.png" for at in range(150)]
    held = [{"bytes": file.read_bytes(), "path": "0.png"} for file in files]
    pd.DataFrame({"image": held, "label": labels[:150]}).to_parquet(file := tmp_path / "a.parquet")
    model = train(file).model
    assert_equal(model.state_dict(), train((files, labels[:150])).model.state_dict())
    assert list(model.predict(file)) == list(model.predict(files))
    assert train(file, features=["image"]).model.schema == model.schema
    held[4]["bytes"] = b"\xff"
    pd.DataFrame({"image": held, "label": labels[:150]}).to_parquet(file)
    with pytest.raises(InputError, match="row 5 cannot be read as an image"):
        train(file)


@pytest.mark.parametrize("name", ["{}.{}.jpg", "{} clip number {}.wav", "{}_{}x"])
def test_file_names_do_not_give_the_class_away(tmp_path, name):
    rows = [(name.format(y, at), y) for at, y in enumerate(["cat", "dog"] * 50)]
    pd.DataFrame(rows, columns=["filename", "label"]).to_csv(tmp_path / "list.csv", index=False)
    with pytest.raises(InputError, match=r"names no image|no column to learn from"):
        train(tmp_path / "list.csv")
    assert accuracy_of(train(tmp_path / "list.csv", features=["filename"])) >= 0.5
