"""The extension that `mlp` and `swiglu` share."""

from pathlib import Path

from utils.build.launcher import Extension

EXTENSION = Extension(Path(__file__).with_name("binding.cpp"))
