"""No module is in an import cycle, with deferred and type-only imports counted."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_a_cycle():
    graph = grimp.build_graph("ordmix", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "ordmix.inference.kernels.e_step" in imports["ordmix.inference.mixture"]
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_the_parser_is_built_without_numpy():
    code = "import sys, ordmix.cli as cli; cli.build_parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
