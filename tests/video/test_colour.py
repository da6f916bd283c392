"""Videos encoded here by the standards' formulas must come back as the pictures they show."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support.footage import read_frames, write_video

import numba_darknet as nd
from numba_darknet.inference.network import Network
from numba_darknet.video.reading import read_video

# FFmpeg's number for each matrix, and its weights of red and blue.
MATRICES = {"709": (1, 0.2126, 0.0722), "601": (6, 0.299, 0.114), "2020": (9, 0.2627, 0.0593)}
TRANSFERS = {"sdr": 14, "pq": 16, "hlg": 18}
# ITU-R BT.2087
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
PATCHES = (
    np.array(
        [[0, 0, 0], [30, 30, 30], [128, 128, 128], [200, 60, 50], [60, 180, 70], [50, 70, 200]],
        np.uint8,
    )[None]
    .repeat(16, 0)
    .repeat(16, 1)
)


def bt2020_signal(pixels, transfer, white=203):
    """BT.2408's display-referred mapping: the picture's white gets `white` cd/m2."""
    light = (pixels / 255) ** 2.4 @ TO_BT2020.T
    if transfer == "sdr":
        return light ** (1 / 2.4)
    if transfer == "pq":
        power = (light * white / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    shown = light * white / 1000
    scene = shown * np.maximum(shown @ [0.2627, 0.6780, 0.0593], 1e-9)[..., None] ** (-0.2 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def encode(path, signal, matrix, *, full=False, bits=10, transfer=None):
    """One frame of 4:2:0, without loss."""
    number, of_red, of_blue = MATRICES[matrix]
    luma = signal @ [of_red, 1 - of_red - of_blue, of_blue]
    blue, red = (
        (signal[..., 2] - luma) / (2 - 2 * of_blue),
        (signal[..., 0] - luma) / (2 - 2 * of_red),
    )
    height, width = luma.shape
    step, top = 2 ** (bits - 8), 2**bits - 1
    planes = [luma * top if full else (16 + 219 * luma) * step]
    for chroma in blue, red:
        halved = chroma.reshape(height // 2, 2, width // 2, 2).mean((1, 3))
        planes.append(128 * step + halved * (top if full else 224 * step))
    frame = av.VideoFrame(width, height, "yuv420p10le" if bits == 10 else "yuv420p")
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.asarray(plane).view("<u2" if bits == 10 else "u1").reshape(plane.height, -1)
        rows[:, : plane.width] = np.rint(values).clip(0, top)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 10)
        stream.width, stream.height, stream.pix_fmt = width, height, frame.format.name
        for tagged in stream.codec_context, frame:
            tagged.colorspace, tagged.color_range = number, 2 if full else 1
            if transfer:
                tagged.color_primaries, tagged.color_trc = 9, TRANSFERS[transfer]
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def decoded(path):
    (frame,) = read_video(path)
    return frame.pixels


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("bits", [8, 10])
def test_the_matrix_and_the_range_are_honoured(tmp_path, matrix, full, bits):
    pixels = decoded(encode(tmp_path / "a.mkv", PATCHES / 255, matrix, full=full, bits=bits))
    np.testing.assert_allclose(pixels[8, 8::16], PATCHES[8, 8::16], atol=3)


@pytest.mark.parametrize("transfer", TRANSFERS)
@pytest.mark.parametrize("full", [False, True])
def test_hdr_and_wide_colours_come_back_and_are_saved_as_sdr(detect, tmp_path, transfer, full):
    signal = bt2020_signal(PATCHES, transfer)
    path = encode(tmp_path / "a.mkv", signal, "2020", full=full, transfer=transfer)
    np.testing.assert_allclose(decoded(path)[8, 8::16], PATCHES[8, 8::16], atol=3)
    assert detect(path, "--thresh", "1").status == 0
    np.testing.assert_allclose(
        read_frames("predictions/a.mp4")[1][0][8, 8::16], PATCHES[8, 8::16], atol=8
    )
    with av.open("predictions/a.mp4") as copy:
        frame = next(copy.decode(video=0))
    assert (frame.color_primaries, frame.color_trc, frame.colorspace) == (1, 1, 1)


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_highlights_keep_their_order(tmp_path, transfer):
    white = np.full((16, 16, 3), 255)
    signal = np.hstack([bt2020_signal(white, transfer, nits) for nits in (150, 203, 400, 1000)])
    greys = decoded(encode(tmp_path / "a.mkv", signal, "2020", transfer=transfer))[8, 8::16, 1]
    assert (np.diff(greys.astype(int)) > 0).all()
    assert greys[1] > 235


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_a_photo_in_hdr_gives_the_detections_of_the_photo(shared, tmp_path, transfer):
    model = shared / "models/yolo-fastest-1.1/yolo-fastest-1.1"
    net = nd.load(f"{model}.cfg", f"{model}.weights", device="cpu")
    photo = np.asarray(Image.open(shared / "images/dog.jpg"))
    path = encode(tmp_path / "a.mkv", bt2020_signal(photo, transfer), "2020", transfer=transfer)
    found, expected = (
        {one.class_id: one.confidence for one in net.detect(pixels, 0.45)[::-1]}
        for pixels in (decoded(path), photo)
    )
    assert len(expected) > 1
    assert found == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("turn", "seen"), [(None, (64, 128)), ((90, False), (128, 64))])
def test_squeezed_pixels_are_seen_square_and_saved_as_they_were(detect, monkeypatch, turn, seen):
    real, shapes = Network.detect, []

    def note(net, pixels, *rest):
        shapes.append(pixels.shape[:2])
        return real(net, pixels, *rest)

    monkeypatch.setattr(Network, "detect", note)
    write_video("a.mp4", 1, aspect=Fraction(2), turn=turn)
    (record,) = json.loads(detect("a.mp4", "--json", "-").out)
    assert shapes == [seen]
    assert record["objects"][0]["relative_coordinates"]["width"] == 0.25
    assert "width:   16   height:   16" in detect("a.mp4", "-ext_output").out
    with av.open("predictions/a.mp4") as copy:
        stream = copy.streams.video[0]
        assert (stream.width, stream.sample_aspect_ratio) == (64, Fraction(seen[1], seen[0]))
