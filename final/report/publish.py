"""Writes docs/performance.md and its figures, the README's chart among them, from one run.

python -m final.report.publish [RESULTS.json]

A file that is given becomes docs/results.json first. Without one, the page is written again.
"""

import argparse
import sys
from pathlib import Path

from final.report import chapters
from final.report.account import RECORDED, findings, provenance
from final.report.as_markdown import as_markdown
from final.report.blocks import Block, Heading, Paragraph
from utils.files import write_atomically
from utils.results import Results, UnreadableResults, load_results, save_results

PAGE = "performance.md"


def pages(results: Results) -> dict[str, bytes]:
    """Each file's content, by its path under docs/."""
    opening: list[Block] = [
        Heading("Performance", level=1),
        Paragraph(
            f"Every figure here comes from one `ladder run` on {provenance(results)}, which "
            "[results.json](results.json) holds. No other card was timed. This page is generated: "
            "`python -m final.report.publish RESULTS.json` writes it from another run."
        ),
        *chapters.failures(results),
        *chapters.headlines(results),
    ]
    files: dict[str, bytes] = {}
    text = as_markdown([*opening, *findings(results)], files)
    return files | {PAGE: f"{text}\n".encode()}


def publish(results: Results, docs: Path) -> None:
    if not results.on_gpu:
        raise UnreadableResults("This run used the emulator, so it has no times to publish.")
    files = pages(results)
    save_results(results, docs / RECORDED.name)
    for name, content in files.items():
        write_atomically(docs / name, content)
    for figure in docs.glob("figures/*.svg"):
        if figure.relative_to(docs).as_posix() not in files:
            figure.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=RECORDED)
    try:
        publish(load_results(parser.parse_args().results), RECORDED.parent)
    except UnreadableResults as error:
        sys.exit(str(error))
    print(f"Wrote {RECORDED.with_name(PAGE)} and its figures.")


if __name__ == "__main__":
    main()
