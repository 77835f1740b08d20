"""Folders of images or of text files, with a subfolder per class."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.text import listing
from . import images
from .dataset import Request, Rows
from .labels import Labels
from .schema import Schema
from .table import Table

DOCUMENTS = (".txt", ".text", ".md", ".eml", ".html", ".htm", ".rst", ".", "")
BY_LINE = "--header no --delimiter tab"
UNLABELLED = re.compile(r"(?i)unsup(ervised)?|unlabell?ed")
TRAINING = re.compile(r"(?i)(.*[\W_])?train(ing)?([\W_].*|set|data|images)?")
TESTING = re.compile(
    r"(?i)(.*[\W_])?(test(ing)?|val(id|idation)?|dev|eval)([\W_].*|set|data|images|\d+)?"
)


def is_document(path: Path) -> bool:
    return path.suffix.lower() in DOCUMENTS or (path.suffix[1:].isalnum() and len(path.suffix) > 9)


def read(path: Path, request: Request) -> tuple[Rows, Rows | None]:
    if not request.labelled:
        rows, schema = _read_folder(path, request), request.schema
        if path.is_file() and schema and schema.header and schema.kinds == ("text",):
            rows.notes.append(f"Read {path} as one text. {BY_LINE} reads one from each line.")
        return rows, None
    if not path.is_dir():
        raise InputError(
            f"{path} is one file; labels come from a folder with a subfolder per class"
        )
    path, folders = _past_wrappers(path)
    training = [folder for folder in folders if TRAINING.fullmatch(folder.name)]
    # Test folders first, then validation ones.
    testing = sorted(
        (f for f in folders if TESTING.fullmatch(f.name)),
        key=lambda f: "test" not in f.name.lower(),
    )
    if request.options.digits and not any(map(_subfolders, training)):
        training = []  # a class, as among vehicles
    if len(training) == 1 and (testing or len(folders) == 1 or _repeat_their_subfolders(folders)):
        inner, classes = _past_wrappers(training[0])
        train = _read_folder(inner, request)
        testing = [folder for folder in testing if _has_classes(folder, classes)]
        if others := [f.name for f in folders if f not in (*training, *testing[:1])]:
            train.notes.append(f"Left out the folders {listing(others)}.")
        with_schema = replace(request, schema=train.schema, again=False)
        return train, _read_folder(_past_wrappers(testing[0])[0], with_schema) if testing else None
    if _repeat_their_subfolders(folders) and not (request.options.digits or request.schema):
        raise InputError(
            f"the folders {listing([f.name for f in folders])} in {path} have the same subfolders, "
            "so they may be splits or classes; name two with --dataset and --test, "
            "or say --classes all"
        )
    return _read_folder(path, request), None


def read_files(files: list[Path], request: Request, of_text: bool = False) -> Rows:
    """A row for each image or document, with no labels."""
    schema = request.schema
    x: Any
    if of_text or (schema and schema.kinds == ("text",)):
        from .unpacking import read_text

        schema = schema or Schema(1, columns=("text",), kinds=("text",))
        x = Table.of_texts(list(map(read_text, files)), schema.erased_from(schema.feature_names[0]))
    else:
        x, schema = images.read(files, request, files[0].parent)
    return Rows(x, None, schema, names=list(map(str, files)))


def _read_folder(path: Path, request: Request) -> Rows:
    found, schema = _files_in(path) if path.is_dir() else [path], request.schema
    wanted = request.options.digits
    classes = _subfolders(path) if request.labelled else []
    aside = [f for f in classes if UNLABELLED.fullmatch(f.name)] + _copy_among(classes)
    aside = [folder for folder in aside if folder.name not in wanted]
    found = [file for file in found if not any(map(file.is_relative_to, aside))]
    pictures = [file for file in found if images.is_image(file)]
    documents = [f for f in found if is_document(f) and not (request.labelled and f.parent == path)]
    of_text = schema.kinds == ("text",) if schema else len(documents) > 4 * len(pictures)
    files = documents if of_text else pictures
    if not files:
        where = " in subfolders named for their classes" if request.labelled else ""
        raise InputError(
            f"{path} holds no images or text files ({', '.join(DOCUMENTS[:-2])}){where}; "
            "name a table by its own file"
        )
    labels = _labels(path, files) if request.labelled else None
    if labels and len(labels.values) == 1 and not schema:
        raise InputError(f"{path} has one subfolder of examples; it needs one named for each class")
    others = [str(file.relative_to(path)) for file in sorted(set(found) - set(files))]
    notes = [f"Left out these other files: {listing(others, 5)}."] if others else []
    notes += [f"Left out {f.name}, as being no class; --classes can list it." for f in aside]
    return replace(read_files(files, request, of_text), labels=labels, notes=notes)


def _labels(folder: Path, files: list[Path]) -> Labels:
    if loose := next((file for file in files if file.parent == folder), None):
        hint = (
            f", or say --classes all if {folder.name} is one"
            if TRAINING.fullmatch(folder.name)
            else ""
        )
        raise InputError(
            f"{loose} has no label; name a table that lists the images and their labels, "
            f"or put each in a subfolder named for its class{hint}"
        )
    names = [file.relative_to(folder).parts[0] for file in files]
    whole_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in set(names))
    return Labels.of(list(map(int, names)) if whole_numbers else names, str(folder))


def _entries(folder: Path) -> list[Path]:
    return sorted(
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))
    )


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _entries(folder) if entry.is_dir() and not _holds_no_data(entry)]


def _holds_no_data(folder: Path) -> bool:
    """It is empty, or it holds only runs, as when they are started inside the data's folder."""
    inner = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return not TRAINING.fullmatch(folder.name) and all(map(_is_a_run, inner))


def _is_a_run(folder: Path) -> bool:
    return (folder / "checkpoint.safetensors").is_file()


def _inner_names(folder: Path) -> set[str]:
    return {inner.name for inner in _subfolders(folder)}


def _copy_among(classes: list[Path]) -> list[Path]:
    """The only one with subfolders, if those are all the others again, as archives often have."""
    nested = [folder for folder in classes if _subfolders(folder)]
    others = {folder.name for folder in classes if folder not in nested}
    return nested if len(nested) == 1 < len(others) and others == _inner_names(nested[0]) else []


def _has_classes(folder: Path, classes: list[Path]) -> bool:
    """Test images with no labels often lie in one subfolder, such as test/unknown."""
    names = {inner.name.casefold() for inner in _past_wrappers(folder)[1]}
    return len(names) > 1 or any(known.name.casefold() in names for known in classes)


def _past_wrappers(folder: Path) -> tuple[Path, list[Path]]:
    """An archive often unpacks into a folder of one folder."""
    inner = _subfolders(folder)
    while len(inner) == 1 and len(deeper := _subfolders(inner[0])) > 1:
        folder, inner = inner[0], deeper
    return folder, inner


def _repeat_their_subfolders(folders: list[Path]) -> bool:
    names = list(map(_inner_names, folders))
    return len(names) > 1 and len(set.intersection(*names)) > 1


def _files_in(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """All the files, through linked folders too, but not hidden ones."""
    here = folder.resolve()
    is_loop = any(visited.is_relative_to(here) for visited in above)  # a link back up
    if is_loop or (above and _is_a_run(folder)):
        return []
    entries = _entries(folder)
    return [f for e in entries for f in (_files_in(e, above | {here}) if e.is_dir() else [e])]
