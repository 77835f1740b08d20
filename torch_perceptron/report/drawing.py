"""Tiles, captions and grids, in Pillow: a page of heatmaps takes milliseconds this way."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

BLUE, RED, INK = (33, 102, 172), (178, 24, 43), (40, 40, 40)
DIVERGING = np.array([BLUE, (120, 178, 215), (247, 247, 247), (240, 150, 120), RED])
GAP, LINE = 6, 20  # pixels between tiles, and per line of text

Grid = list[list[Image.Image | None]]


@cache
def font(size: int = 14) -> ImageFont.FreeTypeFont:
    """Matplotlib's font covers many alphabets. It is found without importing Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    file = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


def colours(values: np.ndarray, limit: float | None = None) -> Image.Image:
    """Blue below 0, white at 0 and red above, with full colour at ±limit.

    Values [height, width, 3] are shown in their own three colours, with grey at 0.
    """
    scaled = values / (limit or np.abs(values).max() or 1.0)
    if values.ndim == 3:
        return Image.fromarray((128 + 127 * scaled).astype(np.uint8))
    stops = np.linspace(-1, 1, len(DIVERGING))
    channels = [np.interp(scaled, stops, channel) for channel in DIVERGING.T]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8))


def enlarged(picture: Image.Image, side: int) -> Image.Image:
    """About `side` pixels along its longer edge, with every cell the same size."""
    longest = max(picture.size)
    zoom = side // longest or side / longest
    size = (max(1, int(picture.width * zoom)), max(1, int(picture.height * zoom)))
    return picture.convert("RGB").resize(size, Image.Resampling.NEAREST)


def heatmap(values: np.ndarray, side: int) -> Image.Image:
    return enlarged(colours(values), side)


def width_of(words: object, size: int = 14) -> int:
    return int(font(size).getlength(_one_line(words))) + 1


def _one_line(words: object) -> str:
    return " ".join(str(words).split())[:200]


@cache
def _has_glyph(character: str) -> bool:
    if unicodedata.bidirectional(character) in ("R", "AL"):  # these need joining and reordering
        return False
    return bytes(font().getmask(character)) != bytes(font().getmask("\uffff"))


def can_draw(words: str) -> bool:
    return words.isascii() or all(map(_has_glyph, words))


def text(words: object, width: int, colour: tuple[int, ...] = INK, size: int = 14) -> Image.Image:
    """One centred line, shortened to fit."""
    line, height = _one_line(words), max(LINE, size + 5)
    while len(line) > 1 and (length := font(size).getlength(line)) > width:
        line = line[: min(len(line) - 2, int(len(line) * width / length))] + "…"
    picture = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(picture).text((width / 2, height / 2), line, colour, font(size), "mm")
    return picture


def fitting(words: Iterable[object], width: int, size: int) -> int:
    """That font size, or down to 12 if the words need it."""
    return max(12, min(size, size * (width - 2) // max(width_of(word, size) for word in words)))


def captioned(picture: Image.Image, words: object, size: int = 13) -> Image.Image:
    line = text(words, picture.width, size=fitting([words], picture.width, size))
    return column([line, picture], gap=0)


def titled(picture: Image.Image, title: str, *notes: str) -> Image.Image:
    """TensorBoard shrinks a picture to about 330 pixels, so a wide one gets large letters."""
    width = min(max(picture.width, *map(width_of, (title, *notes))), 1200)
    lines = [text(title, width, size=fitting([title], width, max(16, width // 24)))]
    lines += [text(note, width, size=fitting(notes, width, max(14, width // 30))) for note in notes]
    page = column([*lines, picture], gap=2)
    framed = Image.new("RGB", (page.width + 2 * GAP, page.height + 2 * GAP), "white")
    framed.paste(page, (GAP, GAP))
    return framed


def column(pictures: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    return grid([[picture] for picture in pictures], gap)


def wrapped(tiles: Sequence[Image.Image], per_row: int) -> Image.Image:
    return grid([tiles[start : start + per_row] for start in range(0, len(tiles), per_row)])


def grid(rows: Sequence[Sequence[Image.Image | None]], gap: int = GAP) -> Image.Image:
    """Each picture is centred in its cell; None leaves a cell empty."""
    cells = [(r, c, tile) for r, row in enumerate(rows) for c, tile in enumerate(row) if tile]
    heights, widths = np.zeros(len(rows), int), np.zeros(max(map(len, rows)), int)
    for r, c, tile in cells:
        heights[r], widths[c] = max(heights[r], tile.height), max(widths[c], tile.width)
    bottoms, rights = np.cumsum(heights + gap) - gap, np.cumsum(widths + gap) - gap
    page = Image.new("RGB", (rights[-1], bottoms[-1]), "white")
    for r, c, tile in cells:
        left = rights[c] - (widths[c] + tile.width) // 2
        page.paste(tile, (left, bottoms[r] - (heights[r] + tile.height + 1) // 2))
    return page


def colour_bar(width: int, limit: float, negative: str, positive: str) -> Image.Image:
    bar = colours(np.linspace(-1, 1, width)[None].repeat(10, 0))
    left = text(f"{-limit or 0:.3g}: {negative}", width // 2, BLUE)
    right = text(f"+{limit:.3g}: {positive}", width // 2, RED)
    return column([bar, grid([[left, right]], gap=0)], gap=2)
