"""Runs the examples in the docs."""

import os
import re
import runpy
import subprocess
from pathlib import Path

from support import COMMAND, ROOT, read_video, y4m_bytes

import lfpcodec


def run_examples(text, here):
    (here / "in.y4m").write_bytes(y4m_bytes(lines=[""] * 16))
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "sh":
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)
        else:
            (here / "example.py").write_text(code)
            runpy.run_path(str(here / "example.py"), run_name="__main__")


def test_the_cookbook(here, monkeypatch):
    (here / "ffplay").write_text("#!/bin/sh\ncat > played.y4m\n")
    (here / "ffplay").chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(here), str(Path(COMMAND).parent), os.environ["PATH"]]))
    run_examples((ROOT / "docs" / "api.md").read_text().partition("## Cookbook")[2], here)
    assert len(read_video("played.y4m")) == 16
    assert not (here / "tape.y4m").exists() and lfpcodec.verify("tape.lfp", "in.y4m").max_error == 0
    assert lfpcodec.info("train.lfp").key_frames == (0, 4, 8, 12)


def test_the_example_of_workers(here):
    run_examples((ROOT / "docs" / "scale.md").read_text().partition("## From Python")[2], here)
    assert len(read_video("out.y4m")) == 16
