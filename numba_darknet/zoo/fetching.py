"""Bringing a model's files into the cache, from the first address that gives sound ones."""

import os
from collections.abc import Iterable
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import atomic_write
from numba_darknet.zoo import is_file
from numba_darknet.zoo.catalogue import Entry, Published
from numba_darknet.zoo.checking import check
from numba_darknet.zoo.folder import cache_path, path_of, turn_to_write

MIRROR_VARIABLE = "ND_MODEL_MIRROR"


def addresses(file: Published) -> list[str]:
    """The user's mirrors, which are addresses or folders, replace the official sites."""
    mirrors = [part.strip() for part in os.environ.get(MIRROR_VARIABLE, "").split(",")]
    sites = [
        mirror if "://" in mirror else Path(mirror).absolute().as_uri()
        for mirror in filter(None, mirrors)
    ]
    return [f"{site.rstrip('/')}/{file.name}" for site in sites] or file.addresses


def fetch(entry: Entry, files: Iterable[Published]) -> None:
    """Those of the model's `files` that are not there yet."""
    wanted = _missing(files)
    if not wanted:
        return
    if entry.weights in wanted and not entry.weights.checksum:  # then the cfg checks them
        wanted = _missing([entry.cfg, *wanted])
    with turn_to_write():
        for file in _missing(wanted):
            if failures := _fetch_file(entry, file):
                raise _not_fetched(entry, file, failures, _missing(wanted))


def _missing(files: Iterable[Published]) -> list[Published]:
    return [file for file in dict.fromkeys(files) if not is_file(path_of(file))]


def _fetch_file(entry: Entry, file: Published) -> list[str]:
    """Why each address failed; nothing if one did not."""
    from numba_darknet.zoo.download import Refused, download

    failures = []
    for address in addresses(file):
        try:
            with atomic_write(cache_path(file)) as draft:
                download(address, file, draft)
                draft.flush()
                try:
                    check(entry, file, Path(draft.name))
                except DarknetError as error:
                    cause = str(error).splitlines()[0].replace(draft.name, file.name)
                    raise Refused(cause.removeprefix(f"{file.name}: ")) from None
        except Refused as reason:
            failures.append(f"{address}: {reason}")
        else:
            return []
    return failures


def _not_fetched(
    entry: Entry, file: Published, failures: list[str], missing: list[Published]
) -> DarknetError:
    tried = "".join(f"\n  {failure}" for failure in failures)
    by_hand = "".join(f"\n  {one.addresses[0]}\n    as {cache_path(one)}" for one in missing)
    return Place(entry.name).error(
        f"{file.name} could not be fetched.{tried}",
        f"Try again when online, or set {MIRROR_VARIABLE} to a mirror. "
        f"Or download elsewhere, and save{by_hand}",
    )
