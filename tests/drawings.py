"""MNIST digits turned into the kinds of picture that people bring."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps

KINDS = ("dark-on-light", "off-centre", "grey-paper", "jpeg", "transparent", "exif", "thin")
FRAMED = {  # from a digit in white on black
    "cropped": lambda digit: ImageOps.invert(digit.crop(digit.getbbox())),
    "toolbars": lambda digit: ImageOps.expand(ImageOps.invert(digit), (3, 60, 45, 3), 50),
    "plot": lambda digit: ImageOps.expand(digit, (110, 40, 100, 40), 255),
    "boxed": lambda digit: ImageOps.expand(ImageOps.expand(ImageOps.invert(digit), 4), 30, 255),
    "desk": lambda digit: ImageOps.expand(
        ImageOps.expand(ImageOps.invert(digit), 40, 255), 50, 90
    ).rotate(4, fillcolor=90),
}


def save_drawing(pixels: np.ndarray, kind: str, stem: Path, random: np.random.Generator) -> Path:
    """A 400-pixel picture of one digit. All but the first kind are small and off-centre."""
    side = 400 if kind == "dark-on-light" else int(random.integers(180, 320))
    digit = Image.fromarray(pixels.reshape(28, 28)).resize((side, side), Image.Resampling.BICUBIC)
    if kind == "thin":
        digit = digit.point(lambda value: 255 * (value > 100)).filter(ImageFilter.MinFilter(7))
    canvas = Image.new("L", (400, 400))
    canvas.paste(digit, tuple(random.integers(0, 401 - side, 2).tolist()))
    ink = np.asarray(canvas) / 255

    path = stem.with_suffix(".jpg" if kind in ("jpeg", "exif") else ".png")
    if kind == "transparent":
        picture = Image.new("RGBA", canvas.size)
        picture.putalpha(canvas)
        picture.save(path)
        return path
    paper = np.full(ink.shape, 255.0)
    if kind in ("grey-paper", "jpeg", "exif"):
        down, across = np.mgrid[-1:1:400j, -1:1:400j]
        tilt, wave = (
            random.uniform(-30, 30, 2),
            np.sin(3 * across + 2 * down + random.uniform(0, 6)),
        )
        paper = 170 + tilt[0] * down + tilt[1] * across + 12 * wave + random.normal(0, 4, ink.shape)
    picture = Image.fromarray((paper * (1 - 0.8 * ink)).clip(0, 255).astype(np.uint8)).convert(
        "RGB"
    )
    exif = Image.Exif()
    if kind == "exif":
        picture = picture.transpose(Image.Transpose.ROTATE_90)
        exif[ExifTags.Base.Orientation] = 6
    picture.save(path, quality=70, exif=exif, compress_level=1)
    return path
