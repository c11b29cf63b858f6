"""Every command on a page is one that `ladder` or Python would take, on files that exist."""

import importlib.util
import shlex
from pathlib import Path

import pytest
import typer

from kernel_ladder.cli import build_app
from kernel_ladder.pipeline.scripts import find_scripts
from kernel_ladder.starter.exercises import exercises_of, select
from kernel_ladder.tests.manual.pages import FOLDERS, PAGES, ROOT, lines_in

LADDER = typer.main.get_command(build_app())
EXERCISES = exercises_of(ROOT)
NEW_EXERCISE = "prefix_sum"  # which the instructors' pages have their reader add


def commands_in(text):
    return [shlex.split(part) for line in lines_in(text) for part in line.split("&&")]


def require_ladder_takes(words):
    command, names = LADDER, []
    while words and words[0] in getattr(command, "commands", ()):
        names.append(words.pop(0))
        command = command.commands[names[-1]]
    if hasattr(command, "commands"):
        assert words in ([], ["--version"], ["--help"]), f"no such command: {words}"
        return
    known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    if not command.context_settings.get("ignore_unknown_options"):
        flags = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert flags <= {*known, "--help"}
    named = [word for word in words[:1] if word[0] != "-" and not word.isupper()]
    named = [name for name in named if name != NEW_EXERCISE]
    if names in (["check"], ["explain"]) and not any("." in word for word in named):
        select(EXERCISES, named)  # both raise on an unknown name
    if names == ["profile"]:
        find_scripts(ROOT, named)


def require_valid(words):
    for word in words:
        path = Path(word.partition("::")[0])
        if len(path.parts) > 1 and ROOT / path.parts[0] in FOLDERS and "results" not in path.parts:
            assert (ROOT / path).exists(), word
    if "-m" in words and words[0] in ("python", "torchrun"):
        words = words[words.index("-m") + 1 :]
        assert importlib.util.find_spec(words[0]), words[0]
    if start := [n for n, word in enumerate(words) if word in ("ladder", "kernel_ladder")]:
        require_ladder_takes(words[start[0] + 1 :])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_are_valid(page):
    for words in commands_in(page.read_text(encoding="utf-8")):
        print(*words)
        require_valid(words)


@pytest.mark.parametrize(
    "line",
    [
        "ladder chekc",
        "ladder check no_such_exercise",
        "ladder profile 3 --no-such-flag",
        "ladder train gpt --no-such-flag 1",
        "ladder emulate utils/no_such_file.cu",
        "python -m final.no_such_module",
    ],
)
def test_a_stale_command_is_noticed(line):
    (words,) = commands_in(f"Run `{line}`.")
    with pytest.raises(Exception, match=r"no.such|chekc"):
        require_valid(words)
