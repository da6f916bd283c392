"""Making sure that a model's files are on disk, and that they are the published ones."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import atomic_write
from numba_darknet.zoo.catalogue import Entry, Published
from numba_darknet.zoo.checking import Unfit, check
from numba_darknet.zoo.first_hashes import first_hash, record
from numba_darknet.zoo.folder import cache_path, path_of, turn_to_write
from numba_darknet.zoo.given import is_file
from numba_darknet.zoo.mirrors import MIRROR_VARIABLE, origins


def provide(entry: Entry, files: Sequence[Published]) -> None:
    """Checks those of the model's `files` that the cache has, and fetches the others."""
    missing = _missing(files)
    for file in files:
        if file not in missing and not file.packaged:
            _check_cached(entry, file)
    if missing:
        with turn_to_write():
            for file in _missing(missing):  # another process may have brought some
                _fetch(entry, file)


def _missing(files: Sequence[Published]) -> list[Published]:
    return [file for file in files if not is_file(path_of(file))]


def _check_cached(entry: Entry, file: Published) -> None:
    path = cache_path(file)
    try:
        sha256 = check(entry, file, path, first_hash(file))
    except Unfit as cause:
        raise Place(path).error(
            str(cause),
            "If the file is your own, move it elsewhere and give its path. If not, run "
            f"nd models remove {entry.name}, and it is fetched again.",
        ) from None
    if sha256:
        # A read-only cache, as in a container's image, is checked by its sizes each time.
        with suppress(DarknetError), turn_to_write():
            record(file, sha256)


def _fetch(entry: Entry, file: Published) -> None:
    """From the first address that gives a sound file."""
    from numba_darknet.zoo.download import Refused, download

    failures, expected = [], first_hash(file)
    for origin in origins(file):
        try:
            with atomic_write(cache_path(file)) as draft:
                download(origin, file, draft)
                draft.flush()
                if sha256 := check(entry, file, Path(draft.name), expected):
                    record(file, sha256)
        except (Refused, Unfit) as reason:
            failures.append(f"\n  {origin.shown}: {reason}")
        else:
            return
    by_hand = (f"\n  {one.addresses[0]}\n    as {cache_path(one)}" for one in _missing(entry.files))
    raise Place(entry.name).error(
        f"{file.name} could not be fetched.{''.join(failures)}",
        f"Try again when online, or set {MIRROR_VARIABLE} to a mirror. "
        f"Or download elsewhere, and save{''.join(by_hand)}",
    )
