"""Whatever the sound does, the annotated video is whole, and the sound stays in step with it."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from support.footage import pitches, read_frames, write_video


def join(name, *clips):
    """Clips of two seconds each, byte after byte. Their tones are 400, 500, ... Hz."""
    parts = (
        Path(write_video(f"part-{name}", 20, pitch=400 + 100 * n, **clip)).read_bytes()
        for n, clip in enumerate(clips)
    )
    Path(name).write_bytes(b"".join(parts))


def starting_at(seconds):
    return {"options": {"output_ts_offset": str(seconds)}}


AAC, MP2 = {"sound": "aac"}, {"sound": "mp2"}


@pytest.mark.parametrize(
    "clips",
    [
        pytest.param([AAC, AAC, AAC], id="joined"),
        pytest.param([MP2, MP2], id="joined mp2"),
        pytest.param([AAC | {"layout": "stereo"}, AAC], id="aac to mono"),
        pytest.param([MP2 | {"layout": "stereo"}, MP2], id="mp2 to mono"),
        pytest.param([{"sound": "ac3"}, {"sound": "ac3", "layout": "5.1"}], id="to 5.1"),
        pytest.param([AAC, AAC | {"sound_rate": 22_050}], id="rate"),
        pytest.param([MP2 | starting_at(1), MP2 | {"layout": "stereo"} | starting_at(3)], id="on"),
        pytest.param([AAC, AAC | starting_at(30_000)], id="hours later"),
        pytest.param([AAC | starting_at(500), AAC], id="earlier"),
        pytest.param([AAC, {}, AAC], id="silent between"),
        pytest.param([{}, AAC], id="silent first"),
        pytest.param([AAC, AAC | {"size": (96, 32)}], id="size"),
    ],
)
def test_joined_clips_follow_each_other_with_their_sound(detect, clips):
    join("a.ts", *clips)
    status, out, err = detect("a.ts", "--json", "-")
    assert (status, "Warning" in err) == (0, False), err
    even = [number / 10 for number in range(20 * len(clips))]
    assert [record["time"] for record in json.loads(out)] == pytest.approx(even, abs=0.03)
    assert read_frames("predictions/a.mp4")[0] == pytest.approx(even, abs=0.03)
    tones = [(400 + 100 * n) * ("sound" in clip) for n, clip in enumerate(clips) for _ in range(4)]
    assert pitches("predictions/a.mp4") == tones


@pytest.mark.parametrize("second", [MP2, AAC | {"options": {"mpegts_start_pid": "900"}}])
def test_a_clip_with_another_codec_or_other_track_numbers_costs_no_frame(detect, second):
    join("a.ts", AAC, second)
    assert detect("a.ts").status == 0
    assert len(read_frames("predictions/a.mp4")[0]) == 40


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "ac3"), ("a.mov", "pcm_f32le")]
)
def test_damaged_sound_leaves_a_gap_and_goes_on(detect, name, codec):
    content = bytearray(Path(write_video(name, 30, sound=codec)).read_bytes())
    with av.open(name) as container:
        for packet in container.demux(audio=0):
            if packet.size and 1 <= packet.pts * packet.time_base < 1.5:
                at = content.index(bytes(packet), packet.pos)
                content[at : at + packet.size] = b"\xff" * packet.size
    Path(name).write_bytes(content)
    assert detect(name).status == 0
    assert len(read_frames("predictions/a.mp4")[0]) == 30
    assert pitches("predictions/a.mp4") == [440, 440, 0, 440, 440, 440]


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_to_the_sound_of_a_ts_costs_no_frame(detect, seed):
    content = np.fromfile(write_video("a.ts", 30, sound="aac"), np.uint8).reshape(-1, 188)
    random = np.random.default_rng(seed)
    sound = np.flatnonzero((content[:, 1] & 0x1F == 1) & (content[:, 2] == 1))
    content[random.choice(sound, 150), random.integers(4, 188, 150)] = random.integers(0, 256, 150)
    content.tofile("a.ts")
    assert detect("a.ts").status == 0
    assert len(read_frames("predictions/a.mp4")[0]) == 30


def test_a_lost_piece_of_the_pictures_is_not_taken_for_a_join(detect):
    content = np.fromfile(write_video("a.ts", 30, noisy=True), np.uint8).reshape(-1, 188)
    np.delete(content, len(content) // 2, 0).tofile("a.ts")
    status, _, err = detect("a.ts")
    assert (status, "damaged" in err) == (1, True)
