"""Executes `report.ipynb` on a results file, and exports it as one page without its code."""

import importlib.util
import logging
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
    from nbclient.util import run_sync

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
        client = NotebookClient(
            notebook, manager, timeout=_SECONDS_A_CELL, shutdown_kernel="immediate"
        )
        # `client.execute` takes Ctrl-C over, and answers it with a traceback.
        try:
            with client.setup_kernel(env=environment, cwd=scratch, cleanup_kc=True):
                for index, cell in enumerate(notebook.cells):
                    client.execute_cell(cell, index)
        except KeyboardInterrupt:
            logging.getLogger("asyncio").disabled = True  # or it reports the abandoned cell
            raise
        finally:
            if manager.has_kernel:  # It was interrupted as it started.
                run_sync(manager.shutdown_kernel)(now=True)
    return notebook
