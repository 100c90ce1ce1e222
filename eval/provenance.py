"""The software and hardware behind a figure."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from lfpcodec.parallel import available_cores


def versions(*packages: str) -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in ("lfpcodec", *packages)}


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*:\s*(.+)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    processor, cores = named[1] if named else platform.processor(), available_cores()
    return f"{processor}, {cores} core{'s' * (cores > 1)} available, {platform.system()} on {platform.machine()}"
