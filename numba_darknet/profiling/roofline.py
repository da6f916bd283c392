"""The roofline: the arithmetic that each launch really does by the second and by the byte."""

import math
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from numba_darknet.plots.charts import GRID, INK, TEXT_SIZE, save_reduced
from numba_darknet.profiling.profile import Profile

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 1800, 1200, 150, 1740, 90, 1080
COLOURS = {"arithmetic": "#2a6fdbb0", "cache": "#2e9e5bb0", "memory": "#e08a1eb0"}
OTHER_COLOUR = "#8a8f98b0"
LABELLED = 6


def save_roofline(path: Path, result: Profile) -> None:
    peaks = result.peaks
    highest = max(peaks.by_numbers.values())
    rows = [row for row in result.launches if row.performed_gflops and row.gb_per_s]
    intensities = _decades([row.performed_gflops / row.gb_per_s for row in rows] + [0.1, 100])
    speeds = _decades([row.performed_gflops for row in rows] + [peaks.gflops / 100, highest * 1.2])

    def point(intensity: float, gflops: float) -> tuple[float, float]:
        across, up = _position(intensity, intensities), _position(gflops, speeds)
        return LEFT + (RIGHT - LEFT) * across, BOTTOM - (BOTTOM - TOP) * up

    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen, font = ImageDraw.Draw(picture, "RGBA"), ImageFont.load_default(TEXT_SIZE)
    pen.text((LEFT, TOP - 24), "GFLOP/s; a circle's area is its launch's time", INK, font, "ld")
    pen.text(((LEFT + RIGHT) / 2, HEIGHT - 24), "FLOPs per byte", INK, font, "md")
    for tick in intensities:
        x, _ = point(tick, 1)
        pen.line((x, TOP, x, BOTTOM), GRID, 2)
        pen.text((x, BOTTOM + 12), f"{tick:g}", INK, font, "ma")
    for tick in speeds:
        _, y = point(1, tick)
        pen.line((LEFT, y, RIGHT, y), GRID, 2)
        pen.text((LEFT - 14, y), f"{tick:g}", INK, font, "rm")

    roofs = {"cache": peaks.cache_gb_per_s, "memory": peaks.memory_gb_per_s}
    for gb_per_s, colour in ((roofs[name], COLOURS[name]) for name in roofs):
        foot = max(intensities[0], speeds[0] / gb_per_s)
        pen.line([point(foot, foot * gb_per_s), point(highest / gb_per_s, highest)], colour, 5)
    for gflops in peaks.by_numbers.values():
        ridge = point(gflops / max(roofs.values()), gflops)
        pen.line([ridge, (RIGHT, ridge[1])], COLOURS["arithmetic"], 5)
    legend = [
        *(
            (f"{kind}, {rate:.0f} GFLOP/s", COLOURS["arithmetic"])
            for kind, rate in peaks.by_numbers.items()
        ),
        *((f"{name}, {gb_per_s:.0f} GB/s", COLOURS[name]) for name, gb_per_s in roofs.items()),
        ("bound by none of these", OTHER_COLOUR),
    ]
    for line, (text, colour) in enumerate(legend):
        y = BOTTOM - 42 * (len(legend) - line)
        pen.ellipse((RIGHT - 410, y - 11, RIGHT - 388, y + 11), colour)
        pen.text((RIGHT - 374, y), text, INK, font, "lm")

    centres = [point(row.performed_gflops / row.gb_per_s, row.performed_gflops) for row in rows]
    for row, (x, y) in zip(rows, centres, strict=True):
        radius = max(4, 90 * math.sqrt(row.share))
        colour = COLOURS.get(row.bound, OTHER_COLOUR)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour, "white", 2)
    for row, centre in zip(rows[:LABELLED], centres, strict=False):
        pen.text(centre, "" if row.layer is None else str(row.layer), "black", font, "mm")
    save_reduced(path, picture)


def _decades(values: list[float]) -> list[float]:
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    return [10.0**power for power in range(low, high + 1)]


def _position(value: float, ticks: list[float]) -> float:
    return math.log(value / ticks[0]) / math.log(ticks[-1] / ticks[0])
