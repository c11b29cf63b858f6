"""The ways in which building or launching a kernel can fail."""

from pathlib import Path


class ToolchainError(RuntimeError):
    """A compiler or a GPU is missing or unusable. The message says how to mend it."""


class BuildError(RuntimeError):
    """The compiler rejected a source. The message holds the compiler's own words."""


class LaunchError(RuntimeError):
    """A launcher refused its arguments, or CUDA refused the launch."""


class NotWrittenYet(NotImplementedError):
    """A starter's exercise still holds its placeholder."""

    def __init__(self, file: Path | str, line: int) -> None:
        super().__init__(file, line)
        self.file = Path(file)
        self.line = line

    def __str__(self) -> str:
        return f"not written yet: {self.file}:{self.line}"
