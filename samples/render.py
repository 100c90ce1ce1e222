"""Renders balloons.y4m: a camera pans over hills while striped balloons drift past, with a little sensor noise.

python samples/render.py
"""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, map_coordinates

from lfpcodec import Frame, VideoFormat, create_video

WIDTH, HEIGHT, FRAMES = 176, 144, 17
OVERSAMPLING = 4

Image = NDArray[np.float64]

RANDOM = np.random.default_rng(1)
TEXTURE = sum(scale * gaussian_filter(RANDOM.normal(size=(256, 256)), scale, mode="wrap") for scale in (1, 2, 4, 9))
ROWS, COLUMNS = np.mgrid[: HEIGHT * OVERSAMPLING, : WIDTH * OVERSAMPLING] / OVERSAMPLING

# Row of the ridge, pixels panned a frame, and colour.
HILLS = ((78, 0.35, (110, 130, 150)), (98, 0.8, (80, 125, 75)), (120, 1.7, (120, 140, 50)))
# Row, column, radius, velocity down and across, and the colours of the stripes.
BALLOONS = (
    (44, 128, 12, (-0.15, -0.6), ((40, 80, 190), (235, 235, 235))),
    (66, 52, 25, (-0.7, 0.9), ((215, 45, 40), (250, 205, 60))),
)


def texture(pan: float, stretch: float) -> Image:
    return np.asarray(map_coordinates(TEXTURE, (ROWS * stretch, COLUMNS + pan), order=1, mode="grid-wrap"))


def scene(time: int) -> Image:
    """[rows, columns, RGB], oversampled."""
    clouds = np.clip(gaussian_filter(texture(0.2 * time, 2.5), 2 * OVERSAMPLING) + ROWS / 300, 0, 1)[..., None]
    image = (1 - clouds) * (95, 150, 225) + clouds * (240, 240, 245)
    for ridge, speed, colour in HILLS:
        across = COLUMNS + speed * time
        ground = ridge + 7 * np.sin(across / 23 + ridge) + 2.5 * np.sin(across / 7.3) < ROWS
        image[ground] = ((1 + 0.13 * speed * texture(speed * time + ridge, 1.6))[..., None] * colour)[ground]
    for row, column, radius, (down, right), colours in BALLOONS:
        y, x = (ROWS - row - down * time) / radius, (COLUMNS - column - right * time) / radius
        half_width = np.sqrt(np.maximum(1 - np.where(y > 0, y / 1.3, y) ** 2, 1e-9)) * (1 - 0.3 * np.clip(y, 0, 2) ** 2)
        inside = np.abs(x) < half_width
        longitude = np.arcsin(x[inside] / half_width[inside]) + 0.04 * time
        light = 0.8 - 0.2 * x[inside] - 0.12 * y[inside]
        image[inside] = np.array(colours)[np.floor(longitude * 2.5).astype(int) % 2] * light[:, None]
        image[(np.abs(x) < 0.14) & (np.abs(y - 1.55) < 0.11)] = (95, 60, 30)
    return np.asarray(image)


def film(signal: Image, step: int, noise: float) -> NDArray[np.uint8]:
    """Averages blocks of `step` samples a side, and adds noise."""
    plane = signal.reshape(signal.shape[0] // step, step, -1, step).mean(axis=(1, 3))
    return np.asarray(np.clip(np.rint(plane + RANDOM.normal(0, noise, plane.shape)), 0, 255), np.uint8)


def main() -> None:
    video = replace(VideoFormat.of(WIDTH, HEIGHT, "yuv420p", 25), aspect_ratio=Fraction(1))
    with create_video(Path(__file__).with_name("balloons.y4m"), video, overwrite=True) as writer:
        for time in range(FRAMES):
            rgb = np.clip(scene(time), 0, 255) / 255
            luma = rgb @ (0.299, 0.587, 0.114)  # BT.601, in limited range
            chroma = ((rgb[..., 2] - luma) / 1.772, (rgb[..., 0] - luma) / 1.402)
            planes = (film(128 + 224 * difference, 2 * OVERSAMPLING, 0.5) for difference in chroma)
            writer.write(Frame((film(16 + 219 * luma, OVERSAMPLING, 1.0), *planes), video, time))


if __name__ == "__main__":
    main()
