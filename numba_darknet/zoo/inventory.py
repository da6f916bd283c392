"""Looking after the cache: `nd models`."""

from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.zoo import is_file
from numba_darknet.zoo.catalogue import IMAGENET_NAMES, MODELS, Entry, Published
from numba_darknet.zoo.checking import check
from numba_darknet.zoo.fetching import fetch
from numba_darknet.zoo.folder import cache_path, cut_path, path_of


@dataclass(frozen=True)
class Listing:
    """The fields are the keys of the JSON."""

    name: str
    kind: str
    cached: bool
    weights_bytes: int
    cfg: str
    weights: str
    addresses: list[str]
    checksum: str | None


def listing(entry: Entry) -> Listing:
    return Listing(
        entry.name,
        entry.kind,
        all(is_file(path_of(file)) for file in _needed(entry)),
        entry.weights.size,
        str(path_of(entry.cfg)),
        str(path_of(entry.weights)),
        entry.weights.addresses,
        entry.weights.checksum or None,
    )


def fetch_and_check(entry: Entry) -> None:
    """Files that are there already, perhaps put there by hand, are checked as downloads are."""
    files = _files(entry)
    present = [file for file in files if is_file(cache_path(file))]
    fetch(entry, files)
    for file in present:
        try:
            check(entry, file, path_of(file))
        except DarknetError as error:
            fix = f"Run nd models remove {entry.name}, and fetch it again."
            raise DarknetError(f"{str(error).splitlines()[0]}\n{fix}") from None


def remove(entry: Entry) -> int:
    """Deletes the files that no other cached model has. Returns the bytes that this frees."""
    others = [m for m in MODELS.values() if m != entry and is_file(cache_path(m.weights))]
    shared = {file for other in others for file in _files(other)}
    own = [cache_path(file) for file in _files(entry) if file not in shared]
    return sum(_delete(path) for path in [*own, cut_path(entry)] if is_file(path))


def _files(entry: Entry) -> list[Published]:
    return [entry.cfg, entry.weights, *([IMAGENET_NAMES] if entry.kind == "classifier" else [])]


def _needed(entry: Entry) -> list[Published]:
    return [entry.weights] if entry.kind == "backbone" else _files(entry)


def _delete(path: Path) -> int:
    try:
        size = path.lstat().st_size
        path.unlink()
    except OSError as error:
        fix = "Check the folder's permissions."
        raise Place(path).error(f"cannot be removed: {error.strerror}.", fix) from None
    return size
