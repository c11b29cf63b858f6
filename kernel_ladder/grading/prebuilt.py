"""What every submission's build cache begins with: the emulator and the bindings. No kernel."""

import multiprocessing
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from utils.build.cache import copy_build
from utils.build.jit import PLAIN_BINDING, Recipe
from utils.emulator.build import build_runtime, find_compiler


def copy_prebuilt(exercise_files: Iterable[Path], builds: Path) -> None:
    """Builds, here and once, what the exercises in these files would each build in a worker."""
    beside = {file.with_name("binding.cpp") for file in exercise_files}
    recipes = [Recipe(binding) for binding in (PLAIN_BINDING, *beside) if binding.is_file()]
    if missing := [recipe for recipe in recipes if recipe.find() is None]:
        # Building imports torch, and an autograder has the memory for the worker's alone.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            list(process.map(Recipe.build, missing))
    for built in (build_runtime(find_compiler()), *(recipe.build() for recipe in recipes)):
        copy_build(built, builds)
