"""Executes `report.ipynb` on a results file, and exports it as one page without its code."""

import importlib.util
import os
import tempfile
from pathlib import Path
from typing import Any

from utils.files import write_atomically

HERE = Path(__file__).resolve().parent
_SECONDS_A_CELL = 300


def missing_packages() -> list[str]:
    return [name for name in ("nbconvert", "ipykernel") if importlib.util.find_spec(name) is None]


def export(results: Path, earlier: Path | None, page: Path) -> None:
    from nbconvert import HTMLExporter

    # This folder is the whole template, so nbconvert's own need not be installed where it looks.
    exporter = HTMLExporter(
        extra_template_basedirs=[str(HERE.parent)],
        template_name=HERE.name,
        template_file="page.html.j2",
    )
    styles = (HERE / "page.css").read_text(encoding="utf-8")
    html, _ = exporter.from_notebook_node(_execute(results, earlier), {"styles": styles})
    write_atomically(page, html)


def _execute(results: Path, earlier: Path | None) -> Any:
    import nbformat
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient

    notebook = nbformat.read(HERE / "report.ipynb", as_version=4)
    environment = os.environ | {
        "LADDER_RESULTS": str(results.resolve()),
        "LADDER_EARLIER": str(earlier.resolve()) if earlier else "",
        "PYTHONPATH": str(HERE.parents[1]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        # With no folders to search, "python3" is this interpreter and not a kernel of the user's.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        manager.transport, manager.ip = "ipc", f"{scratch}/kernel"
        client = NotebookClient(notebook, manager, timeout=_SECONDS_A_CELL)
        return client.execute(env=environment, cwd=scratch, cleanup_kc=True)
