"""Downloads, against a server on the loopback address."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from torch_perceptron.data import download, mnist


@pytest.fixture
def files(sample, monkeypatch):
    """A little MNIST, which the checksums are made to expect."""
    contents = {}
    for name, array in zip(mnist.FILES, sample, strict=True):
        header = [0x803, 100, 28, 28] if "images" in name else [0x801, 100]
        contents[name] = np.array(header, ">u4").tobytes() + array[:100].astype("u1").tobytes()
    sums = tuple(hashlib.md5(data).hexdigest() for data in contents.values())
    for name, named in mnist.SETS.items():
        monkeypatch.setitem(mnist.SETS, name, named._replace(unpacked_md5=sums))
    return contents


@pytest.fixture
def mirror(files, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "PATIENCE", 0.2)
    monkeypatch.setenv("TORCH_PERCEPTRON_DATA", str(tmp_path / "data"))
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            body = gzip.compress(files[self.path[1:].removesuffix(".gz")])
            if server.fault == "silent":
                finished.wait(10)
                return
            self.send_response(404 if server.fault == "missing" else 200)
            self.end_headers()
            if server.fault == "trickle":
                for _ in range(100):
                    self.wfile.write(b"x")
                    finished.wait(0.05)
            faulty = {"cut": body[:-20], "wrong": gzip.compress(b"other"), "html": b"<html>"}
            self.wfile.write(faulty.get(server.fault, body))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requests, server.handle_error = None, 0, lambda *_: None
        server.option = f"--epochs 1 --mirror http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        finished.set()
        server.shutdown()


def test_it_downloads_once_into_torchvisions_layout(command, mirror, tmp_path):
    from torchvision.datasets import MNIST

    assert command(mirror.option).results["dataset"] == command(mirror.option).results["dataset"]
    assert mirror.requests == 4 and len(MNIST(tmp_path / "data")) == 100


@pytest.mark.parametrize("name, classes", [("fashion-mnist", "trouser 9"), ("kmnist", "wo 1")])
def test_the_other_sets_have_their_real_labels(command, mirror, name, classes):
    run = command(mirror.option, f"--dataset {name} --classes {classes}")
    assert run.results["classes"] in (["Trouser", "Ankle boot"], ["ki", "wo"])


@pytest.mark.parametrize("fault", ["silent", "trickle", "missing", "cut", "wrong", "html"])
def test_a_named_set_is_never_substituted(command, mirror, fault):
    mirror.fault = fault
    folder = mnist.folder_of("mnist")
    assert command(mirror.option, "--dataset mnist").refused(str(folder), *mnist.FILES)
    assert not list(folder.glob("*"))


def test_with_no_set_named_the_sample_stands_in_and_says_so(cli, mirror, tmp_path):
    mirror.fault = "silent"
    run = cli("train", *mirror.option.split(), "--logdir", tmp_path / "runs")
    [run.folder] = (tmp_path / "runs").iterdir()
    assert "mnist-sample" in run.folder.name and "on mnist-sample" in run.out
    assert run.results["dataset"] == "mnist-sample"


@pytest.mark.parametrize("kept", [0, 3, 5000])
def test_a_truncated_file_is_named_or_fetched_again(command, mirror, files, kept):
    assert command(mirror.option).status == 0
    damaged = mnist.folder_of("mnist") / mnist.FILES[0]
    damaged.write_bytes(files[damaged.name][:kept])
    mirror.fault = "missing"
    assert command(mirror.option).refused(f"{damaged} is damaged")
    mirror.fault = None
    assert command(mirror.option).status == 0 and damaged.read_bytes() == files[damaged.name]


def test_archives_put_there_by_hand_are_unpacked(command, mirror, files):
    (folder := mnist.folder_of("mnist")).mkdir(parents=True)
    for name, data in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data))
    assert command(mirror.option).results["dataset"] == "mnist" and mirror.requests == 0
