"""Imports run one way, and only the command line sets anything for the whole process."""

import ast
import graphlib
import re

from tests.support import ROOT

PACKAGE = ROOT / "ovs_jax"


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports(module):
    """Yields the package's modules that one imports, at any depth of its code."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                if node.module in MODULES:
                    yield submodule if submodule in MODULES else node.module


def documented_layers():
    """Returns the row of the table in docs/architecture.md that each top-level name is in."""
    section = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2]
    rows = re.findall(r"^\| (`.*?) \|", section.partition("\n## ")[0], re.MULTILINE)
    names = [re.findall(r"`(\w+)", row) for row in rows]
    return {name: index for index, row in enumerate(names) for name in row}


def test_a_module_imports_only_from_its_own_package_and_from_the_layers_above():
    layers = documented_layers()
    for module in MODULES.keys() - {"ovs_jax"}:
        importer = module.split(".")[1]
        for imported in imports(module):
            # The top level hands out the public functions of `api`.
            name = "api" if imported == "ovs_jax" else imported.split(".")[1]
            assert name == importer or layers[name] < layers[importer], f"{module}: {imported}"


def test_no_imports_form_a_cycle():
    graph = {module: set(imports(module)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_command_line_changes_the_process():
    process_wide = re.compile(
        r"jax\.config\.update|os\.environ(\[|\.setdefault|\.update)|gc\.|atexit|signal\.signal"
        r"|logging\.basicConfig|keep_traces\(Path|setNumThreads|sys\.path"
    )
    found = {module for module, path in MODULES.items() if process_wide.search(path.read_text())}
    outside = {module for module in found if not module.startswith("ovs_jax.cli.")}
    assert outside == {
        "ovs_jax.training.batches"
    }  # It sets up the worker processes that it starts.
    assert not [module for module, path in MODULES.items() if "os._exit" in path.read_text()]
