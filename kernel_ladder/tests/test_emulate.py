"""The command's own part. utils/emulator/tests runs programs through it."""

import pytest
import typer

from kernel_ladder.commands import emulate


@pytest.mark.emulator
@pytest.mark.parametrize(("patience", "reminded"), [(0.01, True), (600, False)])
def test_a_long_program_gets_a_reminder(patience, reminded, tmp_path, monkeypatch, capsys):
    source = tmp_path / "slow.cu"
    source.write_text("#include <unistd.h>\nint main() { usleep(500000); }")
    monkeypatch.setattr(emulate, "PATIENCE_SECONDS", patience)
    with pytest.raises(typer.Exit):
        emulate.emulate(source)
    assert ("still running" in capsys.readouterr().err) == reminded
