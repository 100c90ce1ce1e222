"""Makes format 2's conformance streams afresh, from the sample's scene: `python tests/conformance/format2/make.py`."""

import io
import json
import sys
from pathlib import Path

import numpy as np

import lfpcodec
from lfpcodec import EncoderSettings, Frame, VideoFormat

FOLDER = Path(__file__).resolve().parent
sys.path += [str(FOLDER.parents[2]), str(FOLDER.parents[1])]

from masters import matroska_master  # noqa: E402

from tests.conformance.check import summarise  # noqa: E402
from tests.conformance.format1.rendered import filmed  # noqa: E402


def recast(frames, pix_fmt, change=lambda plane, index: plane):
    """Every plane is made from the luma. `change` takes and gives floats in 8-bit levels."""
    geometry = frames[0].video.geometry
    video = VideoFormat.of(geometry.width, geometry.height, pix_fmt, 25)
    depth, made = video.geometry.bit_depth, []
    for index, frame in enumerate(frames):
        luma = change(frame.planes[0].astype(float), index) * (1 << depth - 8)
        planes = (
            luma[:: 1 << down, :: 1 << across] / (1 + n) for n, (down, across) in enumerate(video.geometry.subsampling)
        )
        made.append(Frame(tuple(np.rint(plane).astype("u1" if depth == 8 else "u2") for plane in planes), video, index))
    return made


def cases():
    small = filmed(48, 32, 5)
    noise = np.random.default_rng(0).integers(0, 256, (32, 48))

    def weave(luma, index):
        """A fade: progressive, then top field first, then bottom field first."""
        times = np.full((len(luma), 1), 2.0 * index)
        times[int(index < 4) :: 2] += 1 <= index < 6
        return small[0].planes[0] / 4 + 12 * times

    def dim(luma, index):
        return 130 + luma * (0.02 if index < 3 else 0.4)

    lossless = {"lossless": True}
    return {
        **{f"lossless-{preset}": (small, lossless | {"preset": preset}) for preset in ("fast", "medium", "slow")},
        "lossless-tiles": (filmed(1040, 40, 2, noise=0), lossless | {"preset": "fast"}),
        "lossless-fields": (recast((small + small)[:8], "yuv422p10le", weave), lossless),
        "lossless-references": ([small[index] for index in (0, 4, 0, 3, 3, 1, 4)], lossless | {"preset": "fast"}),
        "lossless-stored": (recast(small[:3], "gray", lambda luma, index: noise if index == 1 else luma), lossless),
        "lossless-rgba": (recast(filmed(22, 14, 3), "gbrap16le"), lossless),
        "lossless-predictor-only": (small, lossless | {"predictor_only": True}),
        "near-lossless": (recast(small, "yuv410p"), {"max_error": 2, "preset": "fast"}),
        "tracks-and-parity": (io.BytesIO(matroska_master()), lossless | {"preset": "fast", "parity": True}),
        "crnn": (recast(filmed(16, 8, 3), "gray"), lossless | {"predictor": "crnn", "predictor_only": True}),
        "stretched": (recast(small, "gray16le", dim), {"qp": 27}),
    }


def main():
    entries = {}
    for name, (frames, settings) in cases().items():
        file, packets = io.BytesIO(), []
        lfpcodec.encode(frames, file, EncoderSettings(**settings), frames=8, threads=1, on_packet=packets.append)
        entries[name] = summarise(sorted((packet.frame for packet in packets), key=lambda frame: frame.index))
        print(f"{name}: {(FOLDER / f'{name}.lfp').write_bytes(file.getvalue()):,} bytes")
    (FOLDER / "checksums.json").write_text(json.dumps(entries, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
