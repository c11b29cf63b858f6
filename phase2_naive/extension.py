"""Phase 2 as a torch extension. ninja builds binding.cpp with each kernel when it is first used."""

from pathlib import Path

from utils.build.launcher import Extension

EXTENSION = Extension(Path(__file__).with_name("binding.cpp"))
