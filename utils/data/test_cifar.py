import dataclasses
import functools
import gzip
import hashlib
import http.server
import tarfile
import threading

import numpy as np
import pytest

from utils.data import DataError
from utils.data.cifar import ARCHIVE, CIFAR_10, FILES, UNPACKED, read_cifar

RECORDS = np.random.default_rng(0).integers(0, 256, (12, 3073), dtype=np.uint8)
RECORDS[:, 0] %= 10


@pytest.fixture
def folder(tmp_path):
    """Two records in each file."""
    (tmp_path / UNPACKED).mkdir()
    for name, records in zip(FILES["train"] + FILES["test"], np.split(RECORDS, 6), strict=True):
        (tmp_path / UNPACKED / name).write_bytes(records.tobytes())
    return tmp_path / UNPACKED


@pytest.fixture
def archive(folder, tmp_path):
    (tmp_path / "site").mkdir()
    with tarfile.open(tmp_path / "site" / ARCHIVE, "w:gz") as tar:
        tar.add(folder, UNPACKED)
    return tmp_path / "site" / ARCHIVE


def assert_all_there(splits):
    for (images, labels), records in zip(splits.values(), np.split(RECORDS, [10]), strict=True):
        assert np.array_equal(labels, records[:, 0])
        assert np.array_equal(images, records[:, 1:].reshape(-1, 3, 32, 32))


def test_reads_the_folder_the_archive_or_what_holds_either(folder, archive):
    for place in (folder, folder.parent, archive, archive.parent):
        assert_all_there(read_cifar(place))


def test_the_colours_come_one_after_another(folder):
    (folder / "test_batch.bin").write_bytes(bytes([7] + [10] * 1024 + [128] * 1024 + [250] * 1024))
    images, labels = read_cifar(folder)["test"]
    assert images.mean(axis=(0, 2, 3)).tolist() == [10, 128, 250] and labels.tolist() == [7]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty or cut short"), (bytes(6145), "cut short"), (b"\n" * 3073, "the label 10")],
    ids=["empty", "a byte short", "bad label"],
)
def test_a_damaged_file_is_named(folder, content, message):
    (folder / "data_batch_3.bin").write_bytes(content)
    with pytest.raises(DataError, match=f"data_batch_3.bin.*{message}"):
        read_cifar(folder)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:9000], lambda b: b[:-8] + bytes(8), lambda b: b"<html>"]
)
def test_a_damaged_archive_is_named(archive, damage):
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(DataError, match=f"{ARCHIVE} is cut short, damaged"):
        read_cifar(archive)


def test_what_is_missing_is_named(folder):
    with pytest.raises(DataError, match="nowhere does not exist"):
        read_cifar(folder / "nowhere")
    (folder / "test_batch.bin").rename(folder / "test_batch")
    with pytest.raises(DataError, match=r"lacks test_batch\.bin.*binary version"):
        read_cifar(folder)


@pytest.fixture
def served(archive, tmp_path, monkeypatch):
    """CIFAR-10 as a server of this test's own has it."""
    pytest.importorskip("pooch")
    monkeypatch.setenv("LADDER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {ARCHIVE: f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield dataclasses.replace(CIFAR_10, url=url, checksums=checksums)
        server.shutdown()


def test_a_download_shows_progress_and_is_kept(served, archive, capsys):
    assert_all_there(read_cifar(dataset=served))
    assert "100%" in capsys.readouterr().err
    archive.unlink()
    assert_all_there(read_cifar(dataset=served))
    assert capsys.readouterr().err == ""


def test_a_failed_download_says_which_file_to_put_where(served, archive, tmp_path):
    content, cache = archive.read_bytes(), tmp_path / "cache" / "data" / "CIFAR-10"
    archive.write_bytes(content[:-1])
    with pytest.raises(DataError, match="MD5 hash"):
        read_cifar(dataset=served)
    archive.unlink()
    with pytest.raises(DataError, match=f"(?s)404.*put {ARCHIVE} into {cache}"):
        read_cifar(dataset=served)
    (cache / ARCHIVE).write_bytes(content)
    assert_all_there(read_cifar(dataset=served))


@pytest.mark.parametrize("where", ["test_batch.bin", "another file", "after the archive's end"])
def test_a_small_archive_that_unpacks_to_gigabytes_is_refused(archive, where):
    member = tarfile.TarInfo(where)
    member.size = 2**31
    start = archive.read_bytes() if "end" in where else gzip.compress(member.tobuf())
    archive.write_bytes(start + gzip.compress(bytes(2**23)) * 2**8)
    with pytest.raises(DataError, match=r"would unpack to .* unpack it yourself"):
        read_cifar(archive)
