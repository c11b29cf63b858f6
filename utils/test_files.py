import pytest

from utils.files import replacing, write_atomically


def test_writes_text_and_bytes_into_new_folders(tmp_path):
    path = tmp_path / "a" / "b.txt"
    write_atomically(path, "µs\n")
    assert path.read_bytes() == b"\xc2\xb5s\n"
    write_atomically(path, b"\x00")
    assert path.read_bytes() == b"\x00"
    assert list(path.parent.iterdir()) == [path]


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "plot.png"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        assert partial.suffix == ".png"
        partial.write_text("half of the n")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    link.symlink_to(target)
    write_atomically(link, "new")
    assert link.is_symlink() and target.read_text() == "new"
