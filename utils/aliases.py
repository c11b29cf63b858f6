"""Modules that have moved since a release. Their old names still import the same objects."""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "final.cifar.twin": "final.cifar.reference",
    "utils.attention_benchmark": "utils.attention.benchmark",
    "utils.benchmark": "utils.timing.benchmark",
    "utils.build.stopwatch": "utils.timing.builds",
    "utils.comparisons": "utils.results.comparisons",
    "utils.cuda_graphs": "utils.operators.cuda_graphs",
    "utils.diagnosis": "utils.checking.diagnosis",
    "utils.fp32_attention": "utils.attention.fp32",
    "utils.machine": "utils.results.machine",
    "utils.plot_style": "utils.results.plot_style",
    "utils.plots": "utils.results.plots",
    "utils.precision": "utils.checking.precision",
    "utils.profiling": "utils.timing.profiling",
    "utils.records": "utils.results.records",
    "utils.roofline": "utils.timing.roofline",
    "utils.rungs": "utils.operators.rungs",
    "utils.series_plots": "utils.results.series_plots",
    "utils.tables": "utils.results.tables",
    "utils.tensors": "utils.operators.tensors",
    "utils.testing.attention": "utils.attention.testing.common",
    "utils.testing.attention_cases": "utils.attention.testing.cases",
    "utils.testing.attention_steps": "utils.attention.testing.steps",
    "utils.testing.fp32_attention": "utils.attention.testing.fp32",
    "utils.triton_launch": "utils.operators.triton_launch",
}


class AliasFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *where: object, **target: object) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
