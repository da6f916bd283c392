"""Looking after the cache: `nd models`."""

from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.zoo.catalogue import MODELS, Entry, Published
from numba_darknet.zoo.checking import digest
from numba_darknet.zoo.first_hashes import first_hash, forget
from numba_darknet.zoo.folder import cache_path, cut_path, path_of, turn_to_write
from numba_darknet.zoo.given import is_file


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


def remove(entry: Entry, forget_hashes: bool) -> int:
    """Deletes the files that no other cached model has. Returns the bytes that this frees."""
    others = [m for m in MODELS.values() if m != entry and is_file(cache_path(m.weights))]
    shared = {file for other in others for file in other.files}
    own = [file for file in entry.files if file not in shared and not file.packaged]
    for file in own:
        if file != entry.weights and _is_edited(file):
            raise Place(cache_path(file)).error(
                "it has been changed since it was fetched, so nothing is removed.",
                "Move it elsewhere or delete it first.",
            )
    freed = sum(_delete(path) for path in [*map(cache_path, own), cut_path(entry)] if is_file(path))
    if forget_hashes:
        with turn_to_write():
            forget(file for file in entry.files if not is_file(cache_path(file)))
    return freed


def _is_edited(text: Published) -> bool:
    path = cache_path(text)
    return is_file(path) and first_hash(text) not in (None, digest(path, "sha256"))


def _needed(entry: Entry) -> list[Published]:
    return [entry.weights] if entry.kind == "backbone" else entry.files


def _delete(path: Path) -> int:
    try:
        size = path.lstat().st_size
        path.unlink()
    except OSError as error:
        fix = "Check the folder's permissions."
        raise Place(path).error(f"cannot be removed: {error.strerror}.", fix) from None
    return size
