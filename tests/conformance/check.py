"""Decodes conformance streams, and compares them with their `checksums.json`. It needs only lfpcodec.

    python tests/conformance/check.py [STREAM...]

A stream is given by its name, such as `format1/rgb`, or its path. Without any, all are checked.
"""

import hashlib
import json
import sys
from pathlib import Path

from lfpcodec import LfpError, StreamReader

FOLDER = Path(__file__).parent


def expected(pattern="format*"):
    """The entries of the streams in the folders that match, by name."""
    return {
        f"{path.parent.name}/{stem}": entry
        for path in sorted(FOLDER.glob(f"{pattern}/checksums.json"))
        for stem, entry in json.loads(path.read_text()).items()
    }


def summarise(frames):
    """A stream's entry in `checksums.json`."""
    planes = (plane.astype(plane.dtype.newbyteorder("<")).tobytes() for frame in frames for plane in frame.planes)
    summary = {"frames": len(frames), "sha256": hashlib.sha256(b"".join(planes)).hexdigest()}
    if frames[0].video.time_base:
        summary["times"] = [f"{frame.pts} {frame.duration}" for frame in frames]
    if header := frames[0].video.y4m_header:
        summary["y4m"] = [header.decode(), *(f"FRAME{frame.y4m_parameters.decode()}" for frame in frames)]
    return summary


def decode(name):
    """Models that don't ship are in folders beside the stream."""
    path = FOLDER / f"{name}.lfp"
    folders = sorted({model.parent for model in path.parent.glob("*/*.lfpm")})
    with StreamReader(path, models=folders, threads=1) as reader:
        return list(reader)


def main(*streams):
    entries, failed = expected(), False
    names = [f"{path.parent.name}/{path.stem}" for path in map(Path, streams)] or list(entries)
    if unknown := set(names) - set(entries):
        return f"no stream is called {min(unknown)}; there are {', '.join(entries)}"
    for name in names:
        try:
            outcome = "ok" if summarise(decode(name)) == entries[name] else "FAILED: its frames differ"
        except LfpError as error:
            outcome = f"FAILED: {error}"
        print(f"{name}: {outcome}", flush=True)
        failed |= outcome != "ok"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
