"""Bars, points, lines and the confusion matrix. A frame takes a millisecond or two in Pillow."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from . import drawing as draw

MOST_CONFUSED = 50  # classes in a confusion matrix that still has numbers
FINE = 2  # lines and dots are drawn this much larger, then reduced, which smooths them


def colour_of(index: int) -> tuple[int, ...]:
    """Blue, red, and then hues a golden angle apart."""
    if index < 2:
        return (draw.BLUE, draw.RED)[index]
    shade = colorsys.hsv_to_rgb((0.33 + 0.382 * (index - 2)) % 1, 0.85, (0.6, 0.9, 0.4)[index % 3])
    return tuple(round(255 * channel) for channel in shade)


def names(words: Sequence[str], width: int = 0) -> Image.Image:
    width = width or min(260, max(draw.width_of(word, 13) for word in words) + 4)
    return draw.column([draw.text(word, width, size=13) for word in words], gap=0)


def bars(values: np.ndarray, width: int, *, one_sided: bool = False) -> Image.Image:
    picture = Image.new("RGB", (width, draw.LINE * len(values)), (247, 247, 247))
    pen, middle = ImageDraw.Draw(picture), 58 if one_sided else width // 2
    lengths = (width - middle - 3) * values / (np.abs(values).max() or 1)
    lengths = np.abs(lengths) if one_sided else lengths
    for row, (value, length) in enumerate(zip(values, lengths, strict=True)):
        y, (left, right) = (row + 0.5) * draw.LINE, sorted((middle, middle + length))
        pen.rectangle((left, y - 7, right, y + 7), draw.RED if value > 0 else draw.BLUE)
        x, anchor = (middle - 5, "rm") if value > 0 or one_sided else (middle + 5, "lm")
        label = f"{value + 0:.3g}"
        label = label if draw.width_of(label, 12) <= middle - 5 else f"{value:.1g}"
        pen.text((x, y), label, draw.INK, draw.font(12), anchor)
    pen.line((middle, 0, middle, picture.height), "grey")
    return picture


class Plane:
    """Points [rows, 2] with their classes, over the regions that a model gives each class."""

    def __init__(self, points: np.ndarray, labels: np.ndarray) -> None:
        known = ~np.isnan(points).any(1)
        self.points, self.labels = points[known], labels[known]
        low, high = np.nanmin(points, 0), np.nanmax(points, 0)
        room = 0.15 * np.where(high > low, high - low, 1)
        self.low, self.high = low - room, high + room
        self._dots: dict[int, Image.Image] = {}

    def grid(self, side: int) -> np.ndarray:
        """[side², 2], row by row from the top."""
        across, up = (self.low + (np.arange(side)[:, None] + 0.5) / side * (self.high - self.low)).T
        return np.stack(np.meshgrid(across, up[::-1]), -1).reshape(-1, 2)

    def picture(self, logits: np.ndarray, side: int) -> Image.Image:
        """`logits` [classes, rows, columns] are on the grid. They are enlarged, not the regions."""
        logits = (logits / (np.abs(logits).max() or 1)).astype(np.float32)
        best, regions = np.full((side, side), -np.inf), np.zeros((side, side), np.uint8)
        for index, logit in enumerate(logits):
            large = np.asarray(
                Image.fromarray(logit).resize((side, side), Image.Resampling.BILINEAR)
            )
            regions[large > best], best = index % 255, np.maximum(best, large)
        picture = Image.fromarray(regions)
        tints = [204 + c // 5 for index in range(min(255, len(logits))) for c in colour_of(index)]
        picture.putpalette(tints if logits.any() else [247] * 3)  # zero weights draw no line
        picture = picture.convert("RGB")
        if side not in self._dots:
            self._dots[side] = self._draw_dots(side)
        picture.paste(self._dots[side], mask=self._dots[side])
        return picture

    def chart(self, logits: np.ndarray, axes: Sequence[str], classes: Sequence[str]) -> Image.Image:
        page = with_axes(self.picture(logits, 360), self.low, self.high, axes)
        width = min(220, max(draw.width_of(f"● {name}") for name in classes) + 8)
        key = [draw.text(f"● {name}", width, colour_of(at)) for at, name in enumerate(classes)]
        return draw.column([page, draw.wrapped(key, page.width // width)])

    def _draw_dots(self, side: int) -> Image.Image:
        layer = Image.new("RGBA", (FINE * side,) * 2)
        pen, radius = ImageDraw.Draw(layer), FINE * side / (40 if len(self.points) < 20 else 110)
        places = FINE * side * (self.points - self.low) / (self.high - self.low)
        for (x, y), label in zip(places, self.labels, strict=True):
            pen.circle((x, FINE * side - y), radius, colour_of(int(label)))
        return layer.reduce(FINE)


def with_axes(
    plot: Image.Image,
    low: np.ndarray,
    high: np.ndarray,
    titles: Sequence[str],
    least: Sequence[float] = (0, 0),
) -> Image.Image:
    """`plot` spans low to high, each (x, y). Ticks are round numbers, at `least` this far apart."""
    left, top = 56, 8
    page = Image.new("RGB", (left + plot.width + 16, top + plot.height + 22), "white")
    page.paste(plot, (left, top))
    pen, bottom = ImageDraw.Draw(page), top + plot.height
    pen.line([(left, top), (left, bottom), (left + plot.width, bottom)], "grey")
    for axis in (0, 1):
        span = high[axis] - low[axis]
        closest = span / min(6, plot.size[axis] / 30)
        steps = np.array([1, 2, 5, 10]) * 10.0 ** np.floor(np.log10(closest))
        step = max(least[axis], steps[steps >= closest][0])
        for tick in np.arange(np.ceil(low[axis] / step), high[axis] // step + 1) * step:
            at, label = (tick - low[axis]) / span * plot.size[axis], f"{tick + 0:.6g}"
            place = (left - 5, bottom - at) if axis else (left + at, bottom + 5)
            pen.text(place, label, draw.INK, draw.font(12), "rm" if axis else "mt")
    upright = draw.text(titles[1], page.height).rotate(90, expand=True) if titles[1] else None
    return draw.grid([[upright, page], [None, draw.text(titles[0], page.width)]], gap=0)


def curve(
    values: Sequence[float], title: str, size: tuple[int, int], least: float = 0, epochs: int = 0
) -> Image.Image:
    """A value for each epoch, unsmoothed. If there are more `epochs`, these are the last ones."""
    numbers = np.arange(len(values)) + 1 + max(0, epochs - len(values))
    room = 0.08 * (np.ptp(values) or least or 0.01 * abs(values[0]) or 1)
    low = np.array([0.5, min(values) - room])
    high = np.array([numbers[-1] + 0.5, max(values) + room])
    fine = FINE * np.array(size)
    points = (np.column_stack([numbers, values]) - low) / (high - low) * fine
    path = [(x, fine[1] - y) for x, y in points.tolist()]
    plot = Image.new("RGB", tuple(fine.tolist()), "white")
    pen = ImageDraw.Draw(plot)
    pen.line(path, draw.BLUE, 2 * FINE)
    for point in path if len(path) <= 30 else ():
        pen.circle(point, 3 * FINE, draw.BLUE)
    return with_axes(plot.reduce(FINE), low, high, ("epoch", title), (1, least))


def at_a_glance(main: Image.Image, curves: dict[str, list[float]]) -> Image.Image:
    """The main picture and the curves in one, as TensorBoard's first screen has room for two."""
    main = ImageOps.contain(main, (280, 320), Image.Resampling.BICUBIC)
    epochs = max(map(len, curves.values()))  # a resumed run lacks the earlier accuracies
    plots = {title: curve(values, "", (170, 90), epochs=epochs) for title, values in curves.items()}
    panels = [draw.captioned(plot, title, 19) for title, plot in plots.items()]
    return draw.grid([[main, draw.column(panels)]], gap=0)


def confusion_matrix(classes: Sequence[object], counts: np.ndarray, rows: str) -> Image.Image:
    title = (f"Confusion matrix of the {rows} rows", "Rows are true classes, columns predictions.")
    shade = -np.sqrt(counts / counts.sum(1, keepdims=True).clip(1))  # so small errors still show
    if len(counts) > MOST_CONFUSED:
        return draw.titled(draw.enlarged(draw.colours(shade, 1), 1000), *title)
    longest = max(draw.width_of(label, 12) for label in classes)
    width, height = (120, 80) if len(classes) <= 3 else (int(np.clip(longest + 6, 48, 80)), 40)
    digits, size = (draw.fitting(words, width - 2, 20) for words in ([counts.max()], classes))
    cells = draw.colours(shade, 1).resize((width * len(classes), height * len(classes)), 0)
    pen = ImageDraw.Draw(cells)
    for true, said in np.argwhere(counts):
        colour = "white" if shade[true, said] < -0.7 else draw.INK
        centre = ((said + 0.5) * width, (true + 0.5) * height)
        pen.text(centre, str(counts[true, said]), colour, draw.font(digits), "mm")
    labels = [draw.text(label, width, size=size) for label in classes]
    top, side = draw.grid([labels], gap=0), draw.column(labels, height - labels[0].height)
    return draw.titled(draw.grid([[None, top], [side, cells]]), *title)
