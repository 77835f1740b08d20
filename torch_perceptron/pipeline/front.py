"""Which transforms stand between a data set and the units that learn."""

from copy import deepcopy

import numpy as np
import torch

from ..data.dataset import Dataset
from ..settings import Options
from ..transforms import (
    Association,
    Chain,
    GapCodes,
    Impute,
    Join,
    OneHot,
    Radial,
    ScaleDown,
    Standardize,
    Tfidf,
)
from ..transforms.standardize import Contrast, is_dense_tfidf, is_faint
from ..transforms.text import SALT
from ..utils.arrays import CPU, is_sparse
from ..utils.errors import SettingError
from ..utils.text import listing


class Front:
    """A resumed run keeps the codes and scales of its `earlier` transforms, for its weights."""

    def __init__(self, dataset: Dataset, options: Options, earlier: Chain | None) -> None:
        self.schema, self.options = dataset.schema, options
        texts, characters = len(self.schema.names_of("text")), options.data.characters
        if not texts and (options.data.ngrams > 1 or characters == "yes"):
            name = "characters" if characters == "yes" else "ngrams"
            raise SettingError(name, f"applies only to text, and {dataset.name} has none")
        self.spelled, self.salt = _spelled_for(texts, options), SALT
        if earlier is None:
            self.scale, self.favours_text = _scale_for(dataset, options), options.data.standardize
            self.codes = _codes_for(dataset)
        else:
            self.codes = next((t for t in earlier if isinstance(t, GapCodes)), None)
            self.scale = next((t for t in earlier if isinstance(t, Standardize)), None)
            if tfidf := next((t for t in earlier if isinstance(t, Tfidf)), None):
                self.spelled, self.salt = tfidf.spelled.tolist(), int(tfidf.salt)
            self.favours_text = any(isinstance(t, Join) and t.factor != 1 for t in earlier)
            if self.scale:
                self.scale.frozen = True

    @property
    def standardizes(self) -> bool:
        return bool(self.scale and self.scale.centred)

    def transforms(self, device: torch.device) -> Chain:
        """New ones, yet to be fitted."""
        schema, settings = self.schema, self.options.learning
        if schema.image_shape and settings.association:
            return Chain(Association(schema.image_shape, settings.filters))
        chain, numbers = Chain(), schema.names_of("number")
        if self.codes:
            chain.append(deepcopy(self.codes))
        if numbers and schema.gaps:
            chain.append(Impute())
        if self.scale:
            chain.append(deepcopy(self.scale))
        if schema.names_of("category"):
            chain.append(OneHot())
        if schema.names_of("text"):
            chain.append(Tfidf(self.options.data.ngrams, self.spelled, self.salt))
        if schema.kinds:
            linear = settings.model != "mlp" and not settings.association
            dense = not linear or device != CPU
            chain.append(Join(prefer_dense=dense, favour_text=linear and self.favours_text))
        if settings.association:
            chain.append(Radial(len(numbers)))
        return chain


def _spelled_for(texts: int, options: Options) -> list[int] | None:
    """The text columns that get runs of characters; None leaves it to the training rows."""
    if options.data.characters == "yes":
        return list(range(texts))
    if options.data.characters == "no" or options.learning.association:  # it takes few features
        return []
    return None


def _codes_for(dataset: Dataset) -> GapCodes | None:
    names = dataset.schema.names_of("number")
    if not (names and dataset.schema.gaps and dataset.standardize):
        return None
    if layer := GapCodes.if_needed(dataset.train):
        pairs = zip(layer.codes.tolist(), layer.coded.tolist(), strict=True)
        found = [f"{code:.10g} in {names[column]}" for code, column in pairs]
        dataset.notes.append(f"Took these for gaps, being far from the rest: {listing(found)}.")
    return layer


def _scale_for(dataset: Dataset, options: Options) -> Standardize | None:
    rows, schema = dataset.train, dataset.schema
    if schema.image_shape:
        some = slice(0, len(rows), 1 + len(rows) // 64)
        may_scale = dataset.standardize and not options.learning.association
        if not (may_scale and is_faint(np.asarray(rows.stored(some)))):
            return None
        dataset.notes.append("The images are faint, so their mean is taken off each.")
        return Contrast()
    if dataset.standardize and schema.names_of("number"):
        if not schema.kinds and is_dense_tfidf(rows):
            return None
        names = schema.names_of("number") if schema.columns else ()
        named = [place for place, name in enumerate(names) if not name.rstrip("]")[-1:].isdigit()]
        return Standardize(may_be_words=not schema.kinds, named=named)  # flags drown categories
    if options.data.standardize and is_sparse(rows.x) and (layer := ScaleDown.if_needed(rows)):
        dataset.notes.append("Scaled down the columns whose values dwarf the others'.")
        return layer
    return None
