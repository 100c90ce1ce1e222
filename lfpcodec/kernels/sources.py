"""Which source files a kernel depends on."""

import hashlib
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path

_PACKAGE = "lfpcodec"


@cache
def source_stamp(module: str) -> bytes:
    """A hash of a module's source, and of all of lfpcodec that it imports, directly or not."""
    return hashlib.sha256(b"".join(_digest(name) for name in sorted(dependencies(module)))).digest()


def dependencies(module: str) -> set[str]:
    """The module itself, and every module of lfpcodec whose names its globals could hold."""
    found, pending = {module}, [module]
    while pending:
        new = _imports(pending.pop()) - found
        found |= new
        pending += new
    return found


@cache
def _imports(module: str) -> set[str]:
    """The compiler lists each imported module and name in `co_names`, however the statement is spelt."""
    code = SourceFileLoader(module, str(_spec(module).origin)).get_code(module)
    assert code is not None
    names = code.co_names
    modules = {name for name in names if name.partition(".")[0] == _PACKAGE}
    packages = [(parent, folders) for parent in modules if (folders := _spec(parent).submodule_search_locations)]
    children = ((f"{parent}.{name}", folders) for parent, folders in packages for name in names if "." not in name)
    return modules | {child for child, folders in children if PathFinder.find_spec(child, folders)}


@cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(Path(str(_spec(module).origin)).read_bytes()).digest()


@cache
def _spec(module: str) -> ModuleSpec:
    spec = find_spec(module)
    assert spec is not None
    return spec
