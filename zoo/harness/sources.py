"""A digest of the code that a plugin is made from."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from zoo.api import Plugin
from zoo.harness.digests import digest
from zoo.harness.plugin_files import source_digest


def code_digest(plugin: type[Plugin]) -> str:
    """Covers the modules of the class and its bases, and all that they import from their package and the API."""
    found: dict[str, str] = {}
    for module in (ancestor.__module__ for ancestor in plugin.__mro__ if issubclass(ancestor, Plugin)):
        # The name of a file's module depends on where the file lies.
        if from_file := source_digest(module):
            found[from_file] = ""
        else:
            _follow(module, module.partition(".")[0], found)
    return digest(found)


def _follow(module: str, package: str, found: dict[str, str]) -> None:
    inside = any(f"{module}.".startswith(f"{family}.") for family in (package, "zoo.api"))
    if module in found or not inside or (path := _file(module)) is None:
        return
    source = path.read_bytes().decode(errors="replace").lstrip("\ufeff")
    # A plugin may prompt with its docstrings. The API never does, and rewording it must not outdate every run.
    found[module] = _syntax_digest(source, docstrings=not f"{module}.".startswith("zoo.api."))
    parent = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for name in _imported(source):
        _follow(resolve_name(name, parent) if name.startswith(".") else name, package, found)


def _file(module: str) -> Path | None:
    """Found without importing the module."""
    top, *parts = module.split(".")
    if not hasattr(loaded := sys.modules.get(top), "__path__"):
        file = None if parts else getattr(loaded, "__file__", None)
        return Path(file) if file and file.endswith(".py") else None
    stems = [Path(folder, *parts) for folder in sys.modules[top].__path__]
    return next((path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


@cache
def _syntax_digest(source: str, docstrings: bool) -> str:
    """Blind to comments and layout. Empty fields are left out, as newer Pythons add some."""

    def plain(value: object) -> object:
        if isinstance(value, list):
            return [plain(item) for item in value if docstrings or not _is_docstring(item)]
        if not isinstance(value, ast.AST):
            return ascii(value)
        fields = {name: plain(field) for name, field in ast.iter_fields(value) if field not in (None, [])}
        return [type(value).__name__, {name: field for name, field in fields.items() if field}]

    return digest(plain(ast.parse(source)))


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


@cache
def _imported(source: str) -> list[str]:
    return [name for node in ast.walk(ast.parse(source)) for name in _names(node)]


def _names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (origin := "." * node.level + (node.module or ""))
        yield from (f"{origin}{'.' * bool(node.module)}{alias.name}" for alias in node.names)
