"""`lfpcodec compare`."""

import json
from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Option

from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.cli import options
from lfpcodec.cli.console import count, progress, say, stopping_cleanly
from lfpcodec.errors import SettingsError


def compare(
    first: Annotated[str, Argument(metavar="A", help="A video or a stream, or - for a video in a pipe.")],
    second: Annotated[str, Argument(metavar="B", help="Another of the same size and pixel format.")],
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    model: options.Models = None,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    per_frame: Annotated[bool, Option("--per-frame", help="Also print each frame's figures.")] = False,
    as_stored: Annotated[bool, Option("--as-stored", help="Ignore rotation, range and matrix.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print the PSNR and SSIM of two videos."""
    if first == second == "-":
        raise SettingsError("only one of the videos can be standard input")
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.metrics import quality
    from lfpcodec.eval.report.text import as_text

    inputs = InputOptions(options.parse_size(size), pix_fmt, frames=frames)
    with stopping_cleanly(), ExitStack() as stack:
        one, other = (
            stack.enter_context(inputs.open_any(options.input_named(name), model or (), max_pixels))
            for name in (first, second)
        )
        advance = stack.enter_context(progress("Comparing", frames or one.frame_count))
        found = quality.compare(one, other, frames, advance, as_stored=as_stored)
    if found.aligned:
        say(f"The videos differ in {' and '.join(found.aligned)}, so they are compared as shown. See --as-stored.")
    total = len(found.frames["psnr"])
    if as_json:
        print(json.dumps({"frames": total, **found.clip, **({"per_frame": found.frames} if per_frame else {})}))
        return
    from lfpcodec.eval.report.document import Table, cell

    planes = dict(zip(("psnr_y", "psnr_u", "psnr_v"), "GBR" if one.geometry.rgb else "YUV", strict=True))
    titles = {key: f"PSNR {plane}" for key, plane in planes.items() if key in found.clip}
    titles |= {"psnr": "Mean" if one.geometry.rgb else "6:1:1"} if len(titles) > 1 else {}
    titles |= {"ssim": f"SSIM {planes['psnr_y']}"} if "ssim" in found.clip else {}
    lines = {str(index): {key: found.frames[key][index] for key in titles} for index in range(total * per_frame)}
    lines |= {
        "Mean": found.clip,
        "Pooled": {key.removeprefix("pooled_"): v for key, v in found.clip.items() if "pooled" in key},
    }
    cells = [
        [name, *(cell(figures.get(key), ".6f" if key == "ssim" else ".3f") for key in titles)]
        for name, figures in lines.items()
    ]
    print(as_text(Table(count(total, "frame"), ["Frame" if per_frame else "", *titles.values()], cells)))
