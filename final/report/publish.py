"""Writes docs/performance.md, its figures and the README's headline table from one run.

python -m final.report.publish [RESULTS.json]

A file that is given becomes docs/results.json first. Without one, the pages are written again.
"""

import argparse
import sys
from pathlib import Path

from final.report import headlines
from final.report.account import RECORDED
from final.report.as_markdown import as_markdown
from final.report.blocks import Block, Paragraph
from final.report.digest import digest
from utils.files import write_atomically
from utils.results import Results, UnreadableResults, load_results, save_results

ROOT = RECORDED.parents[1]
PAGE, README = "docs/performance.md", "README.md"
BEGIN = "<!-- Headlines: python -m final.report.publish writes these. -->"
END = "<!-- End of the headlines. -->"


class CannotPublish(ValueError):
    """The run or the README is not fit for it. Nothing has been written."""


def pages(results: Results, readme: str) -> dict[str, bytes]:
    """Each file's content, by its path from the course's root."""
    new_readme = _with_headlines(readme, results)
    images: dict[str, bytes] = {}
    page = as_markdown(digest(results), images)
    figures = {f"docs/{name}": image for name, image in images.items()}
    return figures | {PAGE: f"{page}\n".encode(), README: new_readme.encode()}


def publish(results: Results, root: Path) -> None:
    if not results.on_gpu:
        raise CannotPublish("This run used the emulator, so it has no times to publish.")
    if not (root / README).is_file():
        raise CannotPublish(f"{root} has no {README}. Publish from a checkout.")
    files = pages(results, (root / README).read_text(encoding="utf-8"))
    save_results(results, root / RECORDED.relative_to(ROOT))
    for name, content in files.items():
        write_atomically(root / name, content)
    for figure in root.glob("docs/figures/*.svg"):
        if figure.relative_to(root).as_posix() not in files:
            figure.unlink()


def _with_headlines(readme: str, results: Results) -> str:
    before, _, rest = readme.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise CannotPublish(f"{README} needs the line {BEGIN} and, below it, {END}")
    blocks: list[Block] = []
    if table := headlines.table(results):
        where = f"On the {results.device}, each beside its peer in one run"
        blocks = [Paragraph(f"{where} ([method and losses]({PAGE})):"), table]
    return f"{before}{BEGIN}\n\n{as_markdown(blocks, {})}\n\n{END}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=RECORDED)
    try:
        publish(load_results(parser.parse_args().results), ROOT)
    except (CannotPublish, UnreadableResults) as error:
        sys.exit(str(error))
    print(f"Wrote {PAGE}, its figures and the headlines of {README}, in {ROOT}.")


if __name__ == "__main__":
    main()
