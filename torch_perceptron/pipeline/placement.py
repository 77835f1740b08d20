"""`--device auto`: is a job worth a GPU?

The rates are from the benchmarks. Where cards differ much, the GPU's are well below an H200's, so
that a near thing stays on the CPU.
"""

import math

import torch

from ..kernels import choose_backend
from ..kernels.devices import choose_device, gpu_obstacle
from ..training.learner import Learner
from ..training.trainer import Trainer

START_SECONDS, COMPILE_SECONDS = 2.0, 6.0  # starting CUDA; and Triton, on a first run
BYTE_RATE, FLOAT_RATE, PRODUCT_RATE = 3e10, 8e9, 3e10  # multiplications a second, on one core
GPU_STEP_SECONDS = 3e-4  # a batch of separate torch calls; three times that with autograd
GPU_PRODUCT_RATE, GPU_FLOAT64_RATE = 1e12, 1e11
GPU_ROW_SECONDS, GPU_UNITS_AT_ONCE = 7e-7, 30  # in the kernel that has a program for each unit
GPU_BATCH_SECONDS = 3e-5  # that the programs of the other kernel wait for each other


def reason_for_cpu(trainer: Trainer) -> str:
    """Why this trainer, which is on the CPU, should stay there; empty if a GPU would pay."""
    rows, learner = trainer.train, trainer.learner
    if rows.sparse:
        return "sparse data trains there"
    on_cpu, on_gpu = _seconds(trainer)
    if on_cpu < 1.5 * (on_gpu + START_SECONDS):
        return "this job would not repay starting a GPU"
    if obstacle := gpu_obstacle():
        return obstacle
    device = choose_device("cuda")
    held = 0 if rows.streamed else len(rows) * rows.take(slice(1)).nbytes
    if 2 * (held + 32 * learner.size) > torch.cuda.mem_get_info(device)[0]:
        return "the GPU has too little free memory"
    if isinstance(learner, Learner):
        job = learner.job._replace(device=device, fractional=rows.fractional)
        return choose_backend(trainer.settings, job).obstacle
    return ""


def _seconds(trainer: Trainer) -> tuple[float, float]:
    """Estimates for the CPU, and for a GPU with any compiling."""
    settings, learner, threads = trainer.settings, trainer.learner, torch.get_num_threads()
    shown = len(trainer.train) * min(settings.epochs or 1, trainer.epochs_to_settle or math.inf)
    batches = shown / (settings.batch_size or 1)
    if not isinstance(learner, Learner):
        work = 3 * shown * learner.size  # forward and backward
        on_gpu = batches * GPU_STEP_SECONDS + work / GPU_PRODUCT_RATE  # a graph for each step
        return work / (PRODUCT_RATE * math.sqrt(threads)), on_gpu

    job = learner.job
    dense_work, work = (shown * job.features * units for units in (job.units, job.units_per_row))
    products = 2 * dense_work / (GPU_PRODUCT_RATE if trainer.train.fractional else GPU_FLOAT64_RATE)
    if learner.backend.name == "torch":
        calls = (1 if settings.update == "manual" else 3) * batches * GPU_STEP_SECONDS
        return 4 * dense_work / (PRODUCT_RATE * threads), calls + products
    by_batch = batches * GPU_BATCH_SECONDS + products
    by_unit = shown * job.units_per_row * GPU_ROW_SECONDS / min(GPU_UNITS_AT_ONCE, job.units)
    rate = (BYTE_RATE if job.dtype == torch.uint8 else FLOAT_RATE) * min(threads, job.units)
    on_cpu = work / (PRODUCT_RATE * threads if job.rule.joint else rate)
    return on_cpu, COMPILE_SECONDS + (by_batch if job.by_batch else by_unit)
