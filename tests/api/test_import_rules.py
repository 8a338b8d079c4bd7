import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from surface import MODULES
from zoo.api import nouns
from zoo.harness import registry

ROOT = Path(__file__).parents[2]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def test_the_core_imports_no_plugin():
    assert [found for found in imports("zoo") if found[1].startswith("zoo_plugins")] == []


def test_plugins_and_the_api_import_only_the_api():
    found = [*imports("plugins"), *(pair for pair in imports("zoo/api") if pair[0] != "loading.py")]
    assert [pair for pair in found if re.match(r"zoo(?!\.api|\w)", pair[1])] == []


@pytest.mark.parametrize(
    ("layer", "below"),
    [
        ("engine", "api log"),
        ("results", "api log"),
        ("harness", "api log engine results"),
        ("conformance", "api log engine results harness"),
    ],
)
def test_a_layer_imports_only_those_below_it(layer, below):
    used = {name.split(".")[1] for _, name in imports(f"zoo/{layer}") if name.startswith("zoo.")}
    assert used <= {layer, *below.split()}


def test_only_the_command_line_prints():
    printing = {
        path.relative_to(ROOT / "zoo").parts[0]
        for path in (ROOT / "zoo").rglob("*.py")
        if re.search(r"^ *print\(", path.read_text(encoding="utf-8"), re.M)
    }
    assert printing == {"cli"}


def test_the_nouns_stay_where_stored_checkpoints_look_for_them():
    names = ["Group", "Problem", "Provenance", "Request", "Rollout", "Step", "Turn", "Unmeasured", "Verdict"]
    assert {getattr(nouns, name).__module__ for name in names} == {"zoo.api.nouns"}


def test_plugins_import_only_public_names():
    public = {f"{module}.{name}" for module in MODULES for name in import_module(module).__all__}
    assert [pair for pair in imports("plugins") if pair[1].startswith("zoo.") and pair[1] not in public] == []


def test_the_core_names_no_algorithm():
    # `score` is also a command, and what a trial or a reward function gives.
    names = "|".join(map(re.escape, registry.installed("algorithm").keys() - {"score"}))
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "zoo").rglob("*.py"))
    assert re.findall(f"[\"'](?:{names})[\"']", source) == []


def loaded_by(code):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


def test_results_and_the_api_load_no_torch():
    assert "torch" not in loaded_by("import zoo.api, zoo.results.report")


def test_importing_the_package_loads_nothing_and_reading_results_no_torch():
    assert not {"torch", "numpy", "pydantic", "pandas"} & set(loaded_by("import zoo"))
    assert "torch" not in loaded_by("import zoo; zoo.load")


def test_help_loads_nothing_heavy():
    code = """
from zoo.cli import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    try: main([*words, "--help"])
    except SystemExit as stop: assert stop.code == 0
"""
    assert not {"torch", "numpy", "pydantic", "pandas"} & set(loaded_by(code))
