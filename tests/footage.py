"""Small moving clips for the tests of training and prediction, and a way to run the command line on them."""

import numpy as np
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

from lfpcodec.cli.main import app


def panning(frames=12, rows=24, columns=32, seed=0):
    """A smooth texture that moves one pixel a frame: uint8 [frames, rows, columns]."""
    texture = gaussian_filter(np.random.default_rng(seed).normal(size=(rows, columns + frames)), 1.5)
    texture = np.clip(128 + 40 * texture / texture.std(), 0, 255).astype(np.uint8)
    return np.stack([texture[:, index : index + columns] for index in range(frames)])


def write_grey(path, luma):
    header = f"YUV4MPEG2 W{luma.shape[2]} H{luma.shape[1]} F25:1 Cmono\n".encode()
    path.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in luma))
    return path


def write_footage(folder, frames=12):
    folder.mkdir()
    for seed in range(3):
        write_grey(folder / f"clip{seed}.y4m", panning(frames, seed=seed))
    return folder


def run(*arguments, status=0):
    """Runs `lfpcodec` in this process, and returns all that it printed."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output
