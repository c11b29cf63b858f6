"""The manual's pages, and the shell's lines that stand on them."""

import re

from kernel_ladder.roots import own_root

ROOT = own_root()
FOLDERS = [each for each in ROOT.iterdir() if (each / "__init__.py").is_file()]
FOLDERS += [ROOT / "docs", ROOT / "examples"]
PAGES = [ROOT / "README.md", *sorted({page for each in FOLDERS for page in each.rglob("*.md")})]


def lines_in(text):
    """Of its blocks and its sentences, without comments, and with all that is optional."""
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    lines += re.findall(r"`((?:ladder|make|python -m|pytest) [^`]+)`", text)
    bare = (re.sub(r"[\[\]]|(^|\s)#.*", "", line) for line in lines)
    return [" ".join(line.split()) for line in bare if line.strip()]
