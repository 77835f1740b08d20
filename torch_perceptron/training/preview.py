"""Looking inside an epoch. A copy of the learner takes the steps, so looking changes nothing."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

from torch import Tensor

from .snapshot import Snapshot
from .trainer import Trainer


class Moment(NamedTuple):
    rows: int  # shown so far in this epoch
    model: Snapshot  # the weights after them, not averaged
    x: Tensor  # the last of those rows [1, features]
    label: int


def preview(trainer: Trainer, stops: Iterable[int]) -> Iterator[Moment]:
    """The next epoch after each of these rising numbers of rows, as far as its first block goes.

    Inside a batch, the weights are those that the batch's rows so far would give.
    """
    examples, order = next(trainer.blocks())
    learner, done, batch_size = copy(trainer.learner), 0, trainer.settings.batch_size or 1
    for stop in stops:
        if stop > len(order):
            return
        whole_batches = stop - stop % batch_size
        learner.learn(examples, order[done:whole_batches])
        done, ahead = whole_batches, learner
        if stop > done:
            ahead = copy(learner)
            ahead.learn(examples, order[done:stop])
        row = int(order[stop - 1])
        model = ahead.snapshot(averaged=False)
        yield Moment(stop, model, examples.x[row : row + 1], int(examples.labels[row]))
