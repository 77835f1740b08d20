"""Finding one pen-drawn mark in a picture: past frames, desks, shadows and specks."""

import numpy as np
from PIL import Image
from scipy import ndimage

from ..utils.errors import InputError
from .pixels import extent

WORKING_SIDE = 400
FAINTEST = 20  # grey levels between ink and paper
# A tilted sheet is a rectangle once its sides are trimmed. The shares of: each side that is cut
# off, the least paper along each edge, and the least paper in all.
TRIMS = ((0, 0.9, 0.4), (0.07, 0.99, 0.7), (0.14, 0.99, 0.7))


def find(picture: Image.Image, least_width: float, source: object) -> np.ndarray:
    """0 for paper and 1 for ink. Strokes are thickened to that share of the mark's extent."""
    grey = _resized(np.asarray(picture, np.float32))
    ink = _darkness(_resized(_with_margin(_on_canvas(grey))), source)

    # Specks are dropped, but the separate strokes of one digit are kept.
    blobs, count = ndimage.label(ink > 0.3, np.ones((3, 3)))
    masses = np.bincount(blobs.ravel(), ink.ravel(), count + 1)
    masses[0] = 0
    strokes = (masses > 0.08 * masses.max())[blobs]
    ink *= ndimage.binary_dilation(strokes, iterations=3)

    thickness = _thickness(strokes & (ink > 0.5))
    extra = (least_width * extent(strokes) - thickness) / (1 - least_width)
    if extra > 0.6 * thickness:
        ink = np.pad(ink, round(extra))
        ink = np.maximum(ink, ndimage.distance_transform_edt(ink <= 0.5) <= extra / 2)
    return ink


def _on_canvas(grey: np.ndarray) -> np.ndarray:
    """The innermost rectangle of paper that holds a mark, as in a screenshot, a plot or a box."""
    light, found = grey > (grey.min() + grey.max()) / 2, [grey]
    for tone in (light, ~light):
        regions, _ = ndimage.label(tone)
        boxes = ndimage.find_objects(regions)
        for at in np.flatnonzero(np.bincount(regions.ravel())[1:] > grey.size / 10):
            for trimmed, least_edge, least_paper in TRIMS:
                box = tuple(_shortened(side, trimmed) for side in boxes[at])
                paper = regions[box] == at + 1
                if paper.size and min(edge.mean() for edge in _edges(paper)) > least_edge:
                    holds_a_mark = least_paper < paper.mean() < 1 - 20 / paper.size
                    found += [grey[box]] if holds_a_mark else []
                    break
    return min(found, key=np.size)


def _with_margin(grey: np.ndarray) -> np.ndarray:
    """A digit that was cut out closely gets more paper, which is the tone at most of its edge."""
    low, high = np.quantile(grey, [0.02, 0.98])
    light = grey > (low + high) / 2
    paper = light if light[[0, -1]].mean() + light[:, [0, -1]].mean() > 1 else ~light
    two_tones = np.abs(grey - (low + high) / 2).mean() > 0.35 * max(high - low, 4 * FAINTEST)
    if not (two_tones and 0.25 < paper.mean() < 0.8):
        return grey
    return np.pad(grey, max(grey.shape) // 3, constant_values=np.median(grey[paper]))


def _darkness(grey: np.ndarray, source: object) -> np.ndarray:
    """0 for paper and 1 for ink, under uneven light."""
    v, u = np.meshgrid(*(np.linspace(-1, 1, side) for side in grey.shape), indexing="ij")
    terms = np.stack([u * 0 + 1, u, v, u * v, u * u, v * v], -1)
    few, levels = terms[::5, ::5].reshape(-1, 6), grey[::5, ::5].ravel()
    deviation = levels - np.median(levels)
    for _ in range(4):  # fit the paper to the points that agree best, which leaves out the ink
        paper = np.abs(deviation) <= np.quantile(np.abs(deviation), 0.6)
        surface = np.linalg.lstsq(few[paper], levels[paper])[0]
        deviation = levels - few @ surface
    ink = ndimage.gaussian_filter(grey - terms @ surface, 0.8)

    # Ink strays far from the local median, on one side only. Then take off shadows, which are wide.
    local = ndimage.median_filter(ink[::10, ::10], 25).repeat(10, 0).repeat(10, 1)
    ink *= np.sign(np.mean((ink - local[: ink.shape[0], : ink.shape[1]]) ** 3))
    ink -= ndimage.grey_opening(ink, WORKING_SIDE // 3)
    darkest, level = np.quantile(ink, [0.05, 0.35])  # at least that much of any picture is paper
    ink -= level
    ink[_surroundings(ink)] = 0
    if ink.max() < max(FAINTEST, 7 * (level - darkest)):
        raise InputError(f"{source} is blank: no digit stands out from its background")
    return np.clip((ink / np.quantile(ink[ink > ink.max() / 2], 0.7) - 0.1) / 0.9, 0, 1)


def _surroundings(ink: np.ndarray) -> np.ndarray:
    """What reaches in from the edge, as a desk, a toolbar or a shadow, beside a free stroke."""
    blobs, count = ndimage.label(ink > 0.2 * ink.max(), np.ones((3, 3)))
    contact = np.bincount(np.concatenate(_edges(blobs)), minlength=count + 1)
    contact[0] = 0
    areas = np.bincount(blobs.ravel()) * (contact == 0)
    areas[0] = 0
    if not (contact.any() and areas.any()):
        return np.zeros(ink.shape, bool)
    free = blobs == areas.argmax()
    thickness = _thickness(free)
    is_stroke = extent(free) > max(WORKING_SIDE / 10, 3 * thickness)
    return ndimage.binary_dilation(((contact > 4 * thickness) & is_stroke)[blobs], iterations=4)


def _thickness(stroke: np.ndarray) -> float:
    outline = np.count_nonzero(stroke ^ ndimage.binary_erosion(stroke))
    return 1.8 * int(stroke.sum()) / max(1, int(outline))  # a stroke has two edges


def _resized(grey: np.ndarray) -> np.ndarray:
    height, width = (max(1, round(side * WORKING_SIDE / max(grey.shape))) for side in grey.shape)
    return np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR))


def _shortened(side: slice, share: float) -> slice:
    cut = max(3, round(share * (side.stop - side.start)))  # an edge is blurred
    return slice(side.start + cut, max(0, side.stop - cut))


def _edges(image: np.ndarray) -> list[np.ndarray]:
    return [image[0], image[-1], image[:, 0], image[:, -1]]
