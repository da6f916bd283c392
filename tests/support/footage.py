"""Videos for the dots detector: each frame is 4 x 4 cells, of which one is red."""

from fractions import Fraction

import av
import numpy as np


def dot_frame(column, row, size=(64, 64)):
    width, height = size
    pixels = np.zeros((height, width, 3), np.uint8)
    rows = slice(row * height // 4, (row + 1) * height // 4)
    pixels[rows, column * width // 4 : (column + 1) * width // 4, 0] = 255
    return pixels


def cell_of(number):
    """Where the dot is in the frame that has this index."""
    return number % 4, number // 4 % 4


def write_video(
    path,
    count=8,
    *,
    size=(64, 64),
    rate=10,
    milliseconds=None,
    codec="libx264",
    turn=None,
    sound=None,
    layout="mono",
    sound_rate=48_000,
    pitch=440,
    aspect=None,
    noisy=False,
    **opening,
):
    """`turn` is for `set_display_rotation`; `sound` is the codec of a tone.

    `noisy` fills the blue channel with noise, which makes the file large.
    """
    with av.open(str(path), "w", **opening) as container:
        stream = container.add_stream(codec, rate)
        stream.width, stream.height = size
        stream.pix_fmt = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
        if milliseconds:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(*turn)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if sound:
            audio = container.add_stream(sound, sound_rate, layout=layout)
            tone = (
                np.sin(np.arange(sound_rate * count // rate) * (2 * np.pi * pitch / sound_rate)) / 2
            )
            samples = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "flt", "mono")
            samples.sample_rate, samples.pts = sound_rate, 0
            container.mux(audio.encode(samples) + audio.encode(None))
        for number in range(count):
            pixels = dot_frame(*cell_of(number), size)
            if noisy:
                pixels[..., 2] = np.random.default_rng(number).integers(0, 256, size[::-1])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = milliseconds[number] if milliseconds else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_frames(path):
    """The times and the pixels."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        return [frame.time for frame in frames], [f.to_ndarray(format="rgb24") for f in frames]


def pitches(path):
    """For each half second of the sound, its pitch in Hz; 0 for silence."""
    with av.open(str(path)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    middles = [samples[at - 2400 : at + 2400] for at in range(12_000, len(samples) - 2400, 24_000)]
    return [10 * int(np.abs(np.fft.rfft(one)).argmax()) * int(one.std() > 0.05) for one in middles]


def cells_in(records):
    """For each JSON record, the cells of its objects."""
    return [
        [
            tuple(int(4 * one["relative_coordinates"][key]) for key in ("center_x", "center_y"))
            for one in record["objects"]
        ]
        for record in records
    ]
