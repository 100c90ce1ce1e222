"""Prints the ends of the ranges that pyproject.toml declares.

python scripts/versions.py oldest-dependencies   # pip constraints that hold each at its lower bound
python scripts/versions.py oldest-python         # the path of an interpreter on PATH or of pyenv's
python scripts/versions.py newest-python
python scripts/versions.py extras NAME...        # the requirements of those extras
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]

Version = tuple[int, ...]


def oldest_dependencies() -> str:
    optional = (requirement for extra in PROJECT["optional-dependencies"].values() for requirement in extra)
    constraints = []
    for requirement in (*PROJECT["dependencies"], *optional):
        if bound := re.match(r"([\w.-]+)>=([\d.]+)", requirement):
            constraints.append(f"{bound[1]}=={bound[2]}")
        elif not requirement.startswith(f"{PROJECT['name']}["):
            sys.exit(f"{requirement} has no lower bound")
    return "\n".join(constraints)


def extras(*names: str) -> str:
    return "\n".join(requirement for name in names for requirement in PROJECT["optional-dependencies"][name])


def parse(version: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def pythons() -> dict[Version, Path]:
    """The released interpreters that run and can make a virtual environment."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found: dict[Version, Path] = {}
    for folder in (*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")):
        for path in folder.glob("python3.[1-9][0-9]"):
            if parse(path.name) not in found:
                probe = "import ensurepip, sys; assert sys.version_info.releaselevel == 'final'"
                if subprocess.run([path, "-c", probe], capture_output=True).returncode == 0:
                    found[parse(path.name)] = path
    return found


def oldest_python() -> Path:
    declared = PROJECT["requires-python"]
    return pythons().get(parse(declared)) or sys.exit(f"the oldest Python of {declared} isn't installed")


def newest_python() -> Path:
    return max(pythons().items())[1]


if __name__ == "__main__":
    answers = {
        "oldest-dependencies": oldest_dependencies,
        "oldest-python": oldest_python,
        "newest-python": newest_python,
        "extras": extras,
    }
    print(answers[sys.argv[1]](*sys.argv[2:]))
