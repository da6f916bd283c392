"""From a frame's own colours to 8-bit BT.709 RGB, which is what networks are trained on.

FFmpeg undoes the YUV matrix and the range. HDR and wide gamuts then go through linear light, in
which 1 is the white of an ordinary picture: 203 cd/m2, as ITU-R BT.2408 has it.
"""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_HLG, _PQ = ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084
_WHITE = 203.0  # cd/m2
_HLG_PEAK, _HLG_GAMMA = 1000.0, 1.2  # BT.2100's reference display
_SDR_GAMMA = 2.4  # BT.1886
_KNEE = 0.75  # light up to here is kept as it is, and brighter light is pressed in below 1
_BRIGHTEST = 16.0  # by then it has all but reached 1
_STEPS = 2**14
_BAND_PIXELS = 2**15  # worked on at a time, so that they stay in the processor's cache

_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_D65 = 0.3127, 0.3290
_BT709_CORNERS = (0.640, 0.330), (0.300, 0.600), (0.150, 0.060)
_WIDE_CORNERS: dict[int, tuple[tuple[float, float], ...]] = {
    ColorPrimaries.BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    ColorPrimaries.SMPTE432: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}


def to_rgb(frame: av.VideoFrame, reformatter: VideoReformatter) -> NDArray[np.uint8]:
    if not _is_remapped(frame):
        rgb = reformatter.reformat(
            frame, format="rgb24", interpolation=Interpolation.BILINEAR, threads=1
        )
        return np.ascontiguousarray(rgb.to_ndarray(), np.uint8)
    # FFmpeg's planar 16-bit form is exact, and its planes come in the order G, B, R.
    green, blue, red = reformatter.reformat(frame, format="gbrp16le", threads=1).planes
    planes = [
        np.asarray(plane).view("<u2").reshape(frame.height, -1)[:, : frame.width]
        for plane in (red, green, blue)
    ]
    pixels = np.empty((frame.height, frame.width, 3), np.uint8)
    rows = max(_BAND_PIXELS // frame.width, 1)
    for top in range(0, frame.height, rows):
        band = slice(top, top + rows)
        signal = np.stack([plane[band] for plane in planes])
        for channel, values in enumerate(_remap(signal, frame.color_trc, frame.color_primaries)):
            pixels[band, :, channel] = values
    return pixels


def colour_tags(frame: av.VideoFrame) -> tuple[int, int]:
    """The primaries and the transfer function of what `to_rgb` gives."""
    if _is_remapped(frame):
        return ColorPrimaries.BT709, ColorTrc.BT709
    return frame.color_primaries, frame.color_trc


def _is_remapped(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_HLG, _PQ) or frame.color_primaries in _WIDE_CORNERS


def _remap(signal: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    light = _light_table(transfer).take(signal.reshape(3, -1))
    if transfer == _HLG:  # it records the scene's light, and leaves the contrast to the display
        light *= (_BT2020_LUMINANCE @ light) ** np.float32(_HLG_GAMMA - 1)
        light *= np.float32(_HLG_PEAK / _WHITE)
    if primaries == ColorPrimaries.UNSPECIFIED:
        primaries = ColorPrimaries.BT2020  # as HDR nearly always has
    steps = _to_bt709(primaries) @ light
    np.clip(steps, 0, _BRIGHTEST, out=steps)
    np.sqrt(steps, out=steps)  # which gives the shadows fine steps
    steps *= np.float32(_STEPS / _BRIGHTEST**0.5)
    return _byte_table(transfer in (_HLG, _PQ)).take(steps.astype(np.int32)).reshape(signal.shape)


@cache
def _light_table(transfer: int) -> Floats:
    """Linear light for each 16-bit value, by the formulas of BT.2100."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 3424 / 4096, 0) / (2413 / 128 - 2392 / 128 * root)
        light = ratio ** (16384 / 2610) * 10_000 / _WHITE
    elif transfer == _HLG:
        a, b, c = 0.17883277, 0.28466892, 0.55991073
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    else:
        light = signal**_SDR_GAMMA
    return np.asarray(light, np.float32)


@cache
def _byte_table(is_hdr: bool) -> NDArray[np.uint8]:
    """The 8-bit value for each step of the square root of light."""
    light = ((np.arange(_STEPS + 1) + 0.5) / _STEPS) ** 2 * _BRIGHTEST
    if is_hdr:
        excess, room = np.maximum(light - _KNEE, 0), 1 - _KNEE
        light = np.minimum(light, _KNEE) + room * excess / (room + excess)
    return np.asarray(np.rint(255 * np.minimum(light, 1) ** (1 / _SDR_GAMMA)), np.uint8)


@cache
def _to_bt709(primaries: int) -> Floats:
    def to_xyz(corners: tuple[tuple[float, float], ...]) -> NDArray[np.float64]:
        points = np.array([[x / y, 1, (1 - x - y) / y] for x, y in (*corners, _D65)]).T
        return np.asarray(points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3]), np.float64)

    source = to_xyz(_WIDE_CORNERS.get(primaries, _BT709_CORNERS))
    return np.linalg.solve(to_xyz(_BT709_CORNERS), source).astype(np.float32)
