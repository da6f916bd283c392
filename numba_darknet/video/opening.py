"""The frames of any footage. PyAV is imported only when they are asked for."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

from numba_darknet.system.background import read_ahead
from numba_darknet.video.sources import Camera, Footage, Video

if TYPE_CHECKING:
    from numba_darknet.video.frames import Frame


def frames_of(source: Footage, stopped: Callable[[], bool]) -> Generator["Frame"]:
    from numba_darknet.video.live import read_camera
    from numba_darknet.video.reading import read_video
    from numba_darknet.video.remote import read_address

    if isinstance(source, Video):
        return read_ahead(read_video(source.path))
    # Not ahead: a live frame that waits goes stale.
    if isinstance(source, Camera):
        return read_camera(source, stopped)
    return read_address(source, stopped)
