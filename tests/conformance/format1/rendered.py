"""The large and the long cases of `make.py`, and the models that don't ship. All come from the sample's scene."""

import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from lfpcodec import Frame, VideoFormat, create_video
from samples import render

FOLDER = Path(__file__).parent
MODEL, TOOLS = FOLDER / "models" / "crnn-small.lfpm", FOLDER / "tools"


@cache
def filmed(width, height, frames, noise=0.4, speed=1):
    """The scene at any size, in 4:2:0. Its shorter side spans the sample's height."""
    render.RANDOM = np.random.default_rng(1)
    render.ROWS, render.COLUMNS = np.mgrid[:height, :width] * render.HEIGHT / min(width, height)
    video, made = VideoFormat.of(width, height, "yuv420p", 25), []
    for index in range(frames):
        rgb = np.clip(render.scene(speed * index), 0, 255) / 255
        luma = rgb @ (0.299, 0.587, 0.114)
        chroma = (render.film(128 + 120 * (rgb[..., colour] - luma), 2, noise / 2) for colour in (2, 0))
        made.append(Frame((render.film(16 + 219 * luma, 1, noise), *chroma), video, index))
    return made


def train_models():
    """Runs the training commands briefly. Of the tools, only the two smallest models are kept."""
    if MODEL.exists():
        return
    for folder in (MODEL.parent, TOOLS):
        folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work:

        def run(command):
            subprocess.run(
                [Path(sys.executable).with_name(command.split()[0]), *command.split()[1:]], cwd=work, check=True
            )

        Path(work, "videos").mkdir()
        for name, speed in (("forwards", 1), ("backwards", -1)):
            frames = filmed(256, 192, 33, 1.0, speed)
            with create_video(Path(work, "videos", f"{name}.y4m"), frames[0].video) as writer:
                for frame in frames:
                    writer.write(frame)
        run("lfpcodec train-tools videos --out . --clips 4 --steps 20")
        run("python -m lfpcodec.training.lossless videos fast lossless-fast.lfpm --clips 4 --millions 1")
        run(f"lfpcodec train crnn videos --out {MODEL.name} --channels 8 --blocks 1 --steps 60 --cache cache")
        for path in (TOOLS / "filter.lfpm", TOOLS / "lossless-fast.lfpm", MODEL):
            shutil.copy(Path(work, path.name), path)


def cases():
    """Each stream's frames and settings."""
    cif, hd, long, small = filmed(352, 288, 17), filmed(1280, 720, 3), filmed(88, 56, 113, speed=0.5), filmed(48, 32, 5)
    own, tools = {"predictor": str(MODEL)}, {"tools": str(TOOLS), "embed": False}
    made = {
        "long-b-frames": (long, {}),
        "long-low-delay": (long, {"low_delay": True}),
        "long-lossless": (filmed(24, 16, 101, speed=0.25), {"lossless": True}),
        "720p-lossless-fast": (filmed(1280, 720, 2, noise=0.25), {"lossless": True, "preset": "fast"}),
        "tall-lossless": (filmed(36, 1168, 2, noise=0), {"lossless": True}),
        "cif-near-lossless": (cif[:2], {"max_error": 2}),
        "own-model": (small, own | {"embed": False}),
        "own-model-embedded": (small, own | {"predictor_only": True}),
        "own-tools": (small, tools),
        "own-tools-lossless": (small, tools | {"lossless": True, "preset": "fast"}),
    }
    for preset in ("fast", "medium", "slow"):
        made[f"cif-lossless-{preset}"] = (cif[:2], {"lossless": True, "preset": preset})
        for order, low_delay in (("b-frames", False), ("low-delay", True)):
            settings = {"preset": preset, "low_delay": low_delay}
            made[f"cif-{order}-{preset}"] = (cif, settings | {"qp": 29})
            made[f"720p-{order}-{preset}"] = (hd[: 2 if low_delay else 3], settings | {"qp": 30})
    return made
