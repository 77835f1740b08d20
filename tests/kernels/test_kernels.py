"""Every back end equals rule.py: exactly on whole numbers, closely on floats."""

import importlib.util
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from torch_perceptron.kernels import (
    MOST_IN_REGISTERS,
    Examples,
    cpu,
    eager,
    estimates,
    jit,
    joint,
    scoring,
)
from torch_perceptron.kernels.rows import CACHED_BYTES
from torch_perceptron.model import straight_through
from torch_perceptron.rule import Rule, State
from torch_perceptron.training.multiclass import ClassMap
from torch_perceptron.utils.arrays import as_rows

BFLOAT16 = estimates.HAS_BFLOAT16
GPU = torch.cuda.is_available()
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")
interpreted = [needs_triton, pytest.mark.skipif(GPU, reason="the kernel runs on the GPU instead")]
BY_UNIT, BY_BATCH = (
    [
        pytest.param(name, marks=interpreted),
        pytest.param(f"{name}-cuda", marks=[pytest.mark.cuda, needs_triton]),
    ]
    for name in ("by_unit", "by_batch")
)
BACKENDS = [
    "numba",
    "sparse",
    "straight-through",
    *BY_UNIT,
    *BY_BATCH,
    pytest.param("torch-cuda", marks=pytest.mark.cuda),
]


def triton_module(backend):
    return importlib.import_module("torch_perceptron.kernels.cuda." + backend.removesuffix("-cuda"))


def epoch_function(backend):
    if backend.startswith("by_"):
        return triton_module(backend).epoch
    autograd = partial(eager.epoch, update=straight_through)
    return {
        "numba": cpu.epoch,
        "sparse": cpu.epoch,
        "product": joint.epoch,
        "straight-through": autograd,
    }.get(backend, eager.epoch)


def run(backend, examples, signs, how, *, average=True, start=0.0, steps=0.0, epochs=2):
    device = "cuda" if backend.endswith("cuda") else "cpu"
    examples = Examples(*(part.to(device) if torch.is_tensor(part) else part for part in examples))
    weights = torch.zeros(signs.shape[1], examples.x.shape[1] + 1, dtype=torch.float64) + start
    weights = weights.to(device)
    correction = torch.zeros_like(weights) if average else None
    signs = None if how.joint else torch.from_numpy(signs).to(device)
    state = State(weights, correction, steps)
    if backend.startswith("sparse"):
        examples = examples._replace(x=as_rows(sparse.csr_array(examples.x.numpy())))
    generator, stats = torch.Generator().manual_seed(0), []
    for _ in range(epochs):
        order = torch.randperm(len(examples.labels), generator=generator).to(device)
        stats.append(epoch_function(backend)(examples, order, signs, state, how))
    return [part.cpu() for part in (weights, correction, *stats) if part is not None]


def assert_same(backend, *problem, tolerance=0.0, **options):
    ours, reference = run(backend, *problem, **options), run("torch", *problem, **options)
    torch.testing.assert_close(ours, reference, rtol=tolerance, atol=tolerance)
    return reference


def random_examples(rows, features, classes, *, top=255, dtype=torch.uint8, weighted=False, seed=0):
    generator = torch.Generator().manual_seed(seed)
    low = 0 if dtype == torch.uint8 else -top
    return Examples(
        torch.randint(low, top + 1, (rows, features), generator=generator).to(dtype),
        torch.randint(classes, (rows,), generator=generator),
        torch.randint(4, (rows,), generator=generator).double() if weighted else None,
    )


@pytest.mark.parametrize("backend", BACKENDS)
@given(
    rows=st.integers(1, 24),
    features=st.sampled_from([1, 3, 16, 17, 65, 131]),
    code=st.sampled_from([(2, "ovo"), (3, "ovr"), (3, "ovo")]),
    top=st.sampled_from([1, 255]),  # zeros and ones tie all the time
    batch_size=st.sampled_from([1, 2, 7, 32]),
    margin=st.sampled_from([0.0, 2.0, 50_000.0]),
    bias_input=st.sampled_from([0.0, 1.0, 255.0]),
    average=st.booleans(),
    seed=st.integers(0, 999),
)
def test_bytes_are_exact(
    backend, rows, features, code, top, batch_size, margin, bias_input, average, seed
):
    rows = min(rows, 2 * batch_size) if backend == "by_batch" else rows
    examples = random_examples(rows, features, code[0], top=top, seed=seed)
    how = Rule(batch_size, margin, bias_input)
    assert_same(backend, examples, ClassMap(*code).signs, how, average=average)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("batch_size", [1, 37])
def test_weighted_whole_numbers_are_exact_in_any_type(backend, dtype, batch_size):
    examples = random_examples(45, 21, 3, dtype=dtype, weighted=True)
    assert_same(backend, examples, ClassMap(3).signs, Rule(batch_size, 100.0), epochs=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("features", [784, 2049, 3200, 5003])
@pytest.mark.parametrize("batch_size", [1, 20])
def test_wide_rows_are_exact(backend, features, batch_size):
    features = min(features, MOST_IN_REGISTERS) if "by_unit" in backend else features
    rows = 2 if backend == "by_batch" else 22  # the interpreter takes long over each batch
    assert_same(backend, random_examples(rows, features, 2), ClassMap(2).signs, Rule(batch_size))


@pytest.mark.parametrize("backend", BACKENDS)
def test_more_rows_than_one_queue_block(backend):
    assert_same(backend, random_examples(1100, 5, 3), ClassMap(3).signs, Rule(300), epochs=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_epoch_that_is_cut_into_pieces(backend, monkeypatch):
    problem = (random_examples(50, 5, 3), ClassMap(3).signs, Rule(4))
    whole = run("torch", *problem)
    monkeypatch.setattr(eager, "FETCHED_AT_ONCE", 100)
    if backend.startswith("by_"):
        monkeypatch.setattr(triton_module("by_unit"), "QUEUED_AT_ONCE", 40)
        monkeypatch.setattr(triton_module("by_batch"), "BATCHES_AT_ONCE", 3)
    torch.testing.assert_close(run(backend, *problem), whole, rtol=0, atol=0)


@pytest.mark.parametrize("backend", BY_UNIT)
@pytest.mark.parametrize(
    ("start", "bias_input", "fits"),
    [(0, 255, True), (128_000, 1, True), (131_000, 1, False), (0.5, 1, False), (0, 0.5, False)],
)
def test_integer_sums_do_the_work_wherever_they_are_proven(
    monkeypatch, backend, start, bias_input, fits
):
    x, labels, *_ = random_examples(12, 64, 2)
    problem = (Examples(x | 0xF0, labels | 1), ClassMap(2).signs, Rule(5, 1e18, bias_input))
    assert_same(backend, *problem, start=start, epochs=1)
    both = triton_module(backend).launches
    monkeypatch.setattr(triton_module(backend), "launches", lambda *arguments: both(*arguments)[:1])
    weights, _, stats = run(backend, *problem, start=start, epochs=1)
    assert (stats[0, 0] == 12) == fits == (weights != start).any()


@pytest.mark.parametrize("backend", ["torch", *BACKENDS[2:]])
@pytest.mark.parametrize("kind", [{}, {"sigmoid": True}, {"joint": True}], ids=str)
@pytest.mark.parametrize("start", [0.3, 1e30])
def test_float32_sums_agree_to_their_rounding(backend, kind, start):
    if "joint" in kind and "by_unit" in backend:
        pytest.skip("its units cannot compete")
    x, labels, weight, _ = random_examples(40, 19, 3, dtype=torch.float32, weighted=True)
    how = Rule(4, gain=0.1, **kind)
    start *= torch.rand(3, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    results = [
        run(
            name,
            Examples(x / 99, labels, weight, rough),
            ClassMap(3, "ovr").signs,
            how,
            start=start,
        )
        for name, rough in ((backend, True), ("torch", False))
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sigmoid", [False, True])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_fractions_agree(backend, sigmoid, batch_size):
    x, labels, *_ = random_examples(30, 19, 3, dtype=torch.float32)
    how = Rule(batch_size, sigmoid=sigmoid, gain=0.1)
    x = x.double() if sigmoid and "by_unit" in backend else x  # it would sum float32 in float32
    problem = (Examples(x / 99, labels), ClassMap(3, "ovr").signs, how)
    assert_same(backend, *problem, start=0.3, epochs=1, tolerance=1e-9)


@pytest.mark.parametrize("backend", ["numba", "sparse", *BY_UNIT, BY_BATCH[1]])
@pytest.mark.parametrize(
    "start",
    [32_400, -32_512, 32_767, 70_001, 520_000, 526_000, -526_345, 1.06e9, 2**31 - 999, 3e9, 0.5],
)
def test_weights_and_scores_past_the_narrow_types(backend, start):
    # Bright rows, large weights and a huge margin: scores pass int32, and every row updates.
    x, labels, *_ = random_examples(12, 4096 if "by_unit" in backend else 4200, 2)
    problem = (
        Examples(x | 0xF0, labels | (labels.cumsum(0) > 1)),
        ClassMap(2).signs,
        Rule(5, 1e18),
    )
    assert_same(backend, *problem, start=start, steps=2.0**33)


@pytest.mark.parametrize("batch_size", [1, 32, 600])
@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_a_long_run_outgrows_int16(batch_size, scheme):
    x, labels, *_ = random_examples(600, 70, 6, top=60)
    x[torch.arange(600), labels] = 255
    problem = (Examples(x, labels), ClassMap(6, scheme).signs, Rule(batch_size, 1e12))
    weights, *_ = assert_same("numba", *problem, epochs=3)
    assert weights[:, :-1].abs().max() > 2**15


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_threads_change_nothing(monkeypatch, dtype):
    x, labels, *_ = random_examples(200, 37, 7, dtype=dtype)
    problem = (Examples(x / 7 if x.is_floating_point() else x, labels), ClassMap(7).signs, Rule(4))
    monkeypatch.setattr(jit, "WORK_PER_THREAD", 1)
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(run("numba", *problem))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@given(
    rows=st.sampled_from([1, 9, 70]),
    features=st.integers(1, 150),
    units=st.integers(1, 11),
    dtype=st.sampled_from([torch.uint8, torch.float32, torch.float64]),
)
def test_scores_are_the_matrix_product(rows, features, units, dtype):
    x = random_examples(rows, features, 2, dtype=dtype).x
    weight = random_examples(units, features, 2, top=10**6, dtype=torch.float64, seed=1).x
    np.testing.assert_array_equal(scoring.scores(x, weight), x.double() @ weight.T)


@given(seed=st.integers(0, 999), gap=st.sampled_from([0, 1e-7, 1e-4, 1]))
def test_the_shortcut_to_the_best_unit_survives_near_ties(seed, gap):
    random = np.random.default_rng(seed)
    x, bias = random.integers(256, size=(300, 40), dtype=np.uint8), gap * random.normal(size=6)
    weight = random.normal(size=40) + gap * random.normal(size=(6, 40))
    expected = (x @ weight.T + bias).argmax(1) if gap else np.zeros(300)
    np.testing.assert_array_equal(scoring.best_unit(x, weight, bias), expected)


@pytest.mark.parametrize("size", [0, 1e-200, 1e-3, 1, 1e90])
def test_scores_of_bytes_keep_float64_accuracy(size):
    x = random_examples(70, 300, 2).x
    weight = size * torch.randn(5, 300, generator=torch.Generator().manual_seed(0)).double() / 3
    np.testing.assert_allclose(scoring.scores(x, weight), x.double() @ weight.T, 0, size * 1e-9)


@pytest.mark.parametrize(
    "backend", [b for b in BACKENDS if b not in ("straight-through", "sparse")]
)
def test_offsets_past_two_to_the_31(backend):
    device = "cuda" if backend.endswith("cuda") else "cpu"
    features, rows = 4096, 2**19 + 8
    x = torch.empty(rows, features, dtype=torch.uint8, device=device)  # only its end is touched
    labels = torch.zeros(rows, dtype=torch.int64, device=device)
    end = random_examples(4, features, 2)
    x[-4:], labels[-4:] = end.x, end.labels
    results = []
    for examples, first, epoch in [
        (Examples(x, labels), rows - 4, epoch_function(backend)),
        (end, 0, eager.epoch),
    ]:
        weights = examples.x.new_zeros(1, features + 1, dtype=torch.float64)
        signs = torch.from_numpy(ClassMap(2).signs).to(weights.device)
        order = first + torch.arange(4, device=weights.device)
        epoch(examples, order, signs, State(weights), Rule(2))
        results.append(weights.cpu())
    assert torch.equal(*results) and results[0].any()


@needs_triton
def test_triton_kernel_compiles_for_real_gpus_without_spills():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_triton.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(chip in done.stdout for chip in ("sm_75", "sm_120", "gfx942"))
    assert all("no float64" in line for line in done.stdout.splitlines() if "in int64" in line)


def joint_rule_in_numpy(x, labels, classes, order, batch_size, margin):
    x, w = np.column_stack([x, np.ones(len(x))]), np.zeros((classes, x.shape[1] + 1))
    for start in range(0, len(order), batch_size):
        before = w.copy()
        for row in order[start : start + batch_size]:
            scores = before @ x[row]
            rival = np.argmax(np.where(np.arange(classes) == labels[row], -np.inf, scores))
            if scores[labels[row]] - scores[rival] <= margin:
                w[labels[row]] += x[row]
                w[rival] -= x[row]
    return w


@pytest.mark.parametrize(
    "backend",
    ["numba", "sparse", "product", *BACKENDS[2:3], *BY_BATCH, BACKENDS[-1]],
)
@given(
    classes=st.sampled_from([3, 9, 30, 70]),
    top=st.sampled_from([1, 255]),
    dtype=st.sampled_from([torch.uint8, torch.float32]),
    batch_size=st.sampled_from([1, 7, 32]),
    margin=st.sampled_from([0.0, 2.0, 1e6]),
    weighted=st.booleans(),
    seed=st.integers(0, 999),
)
def test_the_joint_rule_is_exact(backend, classes, top, dtype, batch_size, margin, weighted, seed):
    rows = 2 * batch_size + 1 if backend == "by_batch" else 90
    examples = random_examples(
        rows, 19, classes, top=top, dtype=dtype, weighted=weighted, seed=seed
    )
    problem = (examples, ClassMap(classes, "ovr").signs, Rule(batch_size, margin, joint=True))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("WORTH_A_PRODUCT", "FEWEST_ROWS"):
            patch.setattr(joint, name, 1)
        weights, *_ = assert_same(backend, *problem, epochs=1)
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    x, labels = examples.x.numpy(), examples.labels.numpy()
    expected = joint_rule_in_numpy(x, labels, classes, order, batch_size, margin)
    assert weighted or np.array_equal(weights, expected)


@pytest.mark.parametrize("backend", BY_BATCH)
@pytest.mark.parametrize(("classes", "is_joint"), [(5, False), (5, True), (70, False), (600, True)])
def test_a_batch_that_many_programs_share(backend, classes, is_joint):
    # On a card there are more tiles than programs, or parts of tiles. The last batch is short.
    rows, features, batch_size = (9000, 1100, 2500) if backend.endswith("cuda") else (70, 5, 66)
    examples = random_examples(rows, features, classes, top=3)
    how = Rule(batch_size, 5.0, joint=is_joint)
    assert_same(backend, examples, ClassMap(classes, "ovr").signs, how, epochs=1)


@pytest.mark.cuda
@needs_triton
@pytest.mark.parametrize("classes", [3, 100, 1000])
def test_float32_sums_over_the_whole_chip_repeat_bit_for_bit(classes):
    x, labels, *_ = random_examples(20_000, 300, classes, dtype=torch.float32)
    problem = (Examples(x / 99, labels, None, True), ClassMap(classes, "ovr").signs)
    first, second = (run("by_batch-cuda", *problem, Rule(200, joint=True)) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1, 1e9, 1e30])
@pytest.mark.parametrize("offset", [0, 3, 1e3])  # at the last, float32 cannot tell scores apart
@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_matrix_product_changes_no_bit_of_the_joint_rule(monkeypatch, size, offset, bfloat16):
    monkeypatch.setattr(estimates, "HAS_BFLOAT16", bfloat16)
    monkeypatch.setattr(estimates, "WORTH_ONEDNN", 2**23 if BFLOAT16 else 2**40)
    monkeypatch.setattr(estimates, "UNITS_TO_REPAY_BFLOAT16", 1)
    monkeypatch.setattr(estimates, "MOST_CLOSE_CALLS", 1)
    random = np.random.default_rng(0)
    x = size * (random.normal(size=(600, 300)) + offset)
    examples = Examples(torch.tensor(x), torch.tensor(random.integers(250, size=600)))
    problem = (examples, ClassMap(250, "ovr").signs, Rule(128, 9 * size**2, size, joint=True))
    torch.testing.assert_close(run("product", *problem), run("numba", *problem), rtol=0, atol=0)


def test_bfloat16_is_left_alone_where_onednn_may_not_use_it():
    code = "from torch_perceptron.kernels.estimates import HAS_BFLOAT16; assert not HAS_BFLOAT16"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True
    )


@pytest.mark.skipif(not BFLOAT16, reason="the CPU has no bfloat16")
@pytest.mark.parametrize(("offset", "coarse"), [(0, True), (30, False)])
@pytest.mark.parametrize("aligned", [False, True])
def test_estimates_keep_their_bound_and_leave_few_close_calls(offset, coarse, aligned):
    random = np.random.default_rng(0)
    x, w = (random.normal(size=(count, 200)) + offset for count in (128, 900))
    if aligned:  # all rounding errors of the last row and unit add up, as in the worst case
        x[-1] = w[-1] = 1 + 0.99 * 2.0**-8
    product, bias = estimates.Product(128, 900, 200), random.normal(size=900)
    estimates.round_rows(x, np.arange(128), product.x)
    estimates.round_rows(w, np.arange(900), product.w)
    rough, error, grain = product.estimate(128, bias)
    assert (abs(rough - x @ w.T - bias) <= error[:, None] + grain * abs(rough)).all()
    assert (grain > 0) == coarse


@pytest.mark.parametrize("units", [1, 2, 8, 9, 20, 51])
def test_sparse_rows_unsorted_repeated_and_empty(monkeypatch, units):
    monkeypatch.setattr(jit, "WORK_PER_THREAD", 1)
    random = np.random.default_rng(units)
    starts = np.sort(np.r_[0, random.integers(200, size=59), 200])
    x = sparse.csr_array(
        (random.integers(-3, 4, 200), random.integers(12, size=200), starts), (60, 12)
    )
    labels, signs = (
        torch.tensor(random.integers(max(2, units), size=60)),
        ClassMap(max(2, units), "ovr", one_per_class=units > 1).signs,
    )
    results = []
    for rows, epoch in ((as_rows(x), cpu.epoch), (torch.tensor(x.toarray()), eager.epoch)):
        state = State(*torch.zeros(2, units, 13, dtype=torch.float64))
        stats = epoch(Examples(rows, labels), torch.arange(60), torch.tensor(signs), state, Rule(4))
        results.append((state.weights, state.correction, stats))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    weight = state.weights[:, :-1].numpy()
    for rows in (x, x[:1]):
        np.testing.assert_array_equal(scoring.scores(rows, weight), rows @ weight.T)


@pytest.mark.parametrize("units", [1, 20])
def test_sparse_weights_that_outgrow_the_cache(units):
    examples = random_examples(40, 50, max(2, units), dtype=torch.float32)
    signs = ClassMap(max(2, units), "ovr").signs
    narrow, correction, stats = run("torch", examples, signs, Rule(4), epochs=1)
    x, step = sparse.csr_array(examples.x.numpy()), CACHED_BYTES // (8 * units * 49)
    wide = sparse.csr_array((x.data, step * x.indices, x.indptr), (40, 50 * step))
    state = State(*torch.zeros(2, units, 50 * step + 1, dtype=torch.float64))
    order = torch.randperm(40, generator=torch.Generator().manual_seed(0))
    found = cpu.epoch(examples._replace(x=wide), order, torch.tensor(signs), state, Rule(4))
    ours = state.weights[:, ::step], state.correction[:, ::step], found
    torch.testing.assert_close(ours, (narrow, correction, stats), rtol=0, atol=0)


@pytest.mark.parametrize("gap", [0, 1e-9, 1e-5, 1])
def test_the_best_of_many_units_survives_near_ties(gap):
    random = np.random.default_rng(0)
    x, bias = random.normal(size=(300, 40)).astype(np.float32), gap * random.normal(size=50)
    weight = random.normal(size=40) + gap * random.normal(size=(50, 40))
    expected = (scoring.scores(x, weight) + bias).argmax(1)
    np.testing.assert_array_equal(scoring.best_unit(x, weight, bias), expected)
