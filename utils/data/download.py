"""Downloads a file once into the user's cache, with a progress bar, and checks its checksum."""

from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from utils.build.cache import cache_dir
from utils.data.idx import DataError

TIMEOUT_SECONDS = 30


def download_folder(dataset: str) -> Path:
    return cache_dir() / "data" / dataset


def download(url: str, checksum: str, dataset: str, mend: str) -> Path:
    """`checksum` is "algorithm:digest". `mend` tells someone who is offline what to do instead."""
    name = url.rpartition("/")[2]
    try:
        import pooch  # here, because nothing else needs it
    except ImportError:
        raise DataError(f"Downloading {name} needs pooch: pip install pooch. {mend}") from None
    bar = _Bar(name)
    downloader = pooch.HTTPDownloader(progressbar=bar, timeout=TIMEOUT_SECONDS)
    try:
        return Path(
            pooch.retrieve(url, checksum, name, download_folder(dataset), downloader=downloader)
        )
    except (OSError, ValueError) as error:  # the network, or the checksum
        raise DataError(f"Could not download {url}: {error}\nTry again. {mend}") from None
    finally:
        bar.close()


class _Bar:
    """A rich progress bar with the methods that pooch calls. It appears with the first bytes."""

    def __init__(self, name: str) -> None:
        columns = (*Progress.get_default_columns(), DownloadColumn())
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task(name, total=None)
        self.total = 0  # pooch sets it, if the server tells

    def update(self, count: int) -> None:
        self._progress.start()
        self._progress.update(self._task, advance=count, total=self.total or None)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
