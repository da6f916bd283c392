"""One small set of labelled pictures, written in each format that `nd new` reads."""

import json
from pathlib import Path

from PIL import Image

SIZE = 80, 40
NAMES = ["cat", "no"]  # YAML would read the second as False
CFG = """\
[net]
width = 32  # the input
height=32
channels=3
batch=64
policy=poly

[convolutional]
batch_normalize=1
filters=8
size=3
stride=4
pad=1
activation=leaky

[convolutional]
size=1
filters=170 ; for 80 classes
activation=linear

[yolo]
mask=0,1
anchors=1,1, 2,2, 3,3, 4,4
num=4
classes=80

[route]
layers=0

[maxpool]
size=2
stride=2

[convolutional]
size=1
filters=170
activation=linear

[yolo]
mask=2,3
anchors=1,1, 2,2, 3,3, 4,4
num=4
classes=80
counters_per_class=1,2,3
"""


def boxes_of(index):
    """Rows of class, left, top, width, height in pixels."""
    return [(0, 2 + index, 4, 10, 8), (1, 40, 10 + index, 30, 16)]


def relative_boxes(index):
    width, height = SIZE
    return [
        (class_id, (x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
        for class_id, x, y, w, h in boxes_of(index)
    ]


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_picture(path, index=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.new("RGB", SIZE, "gray")
    for class_id, x, y, w, h in boxes_of(index):
        picture.paste(("red", "blue")[class_id], (x, y, x + w, y + h))
    picture.save(path)


def label_lines(index):
    return "\n".join(" ".join(map(str, row)) for row in relative_boxes(index))


def voc_text(index, extra=""):
    objects = "".join(
        f"<object><name>{NAMES[c]}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{x + w + 1}</xmax><ymax>{y + h + 1}</ymax></bndbox></object>\n"
        for c, x, y, w, h in boxes_of(index)
    )
    size = f"<size><width>{SIZE[0]}</width><height>{SIZE[1]}</height></size>"
    return f"<annotation><filename>stale.jpg</filename>{size}\n{objects}{extra}</annotation>"


def coco_content(indices):
    return {
        "images": [{"id": 100 + i, "file_name": f"{i}.png"} for i in indices],
        "categories": [{"id": 7, "name": "no"}, {"id": 3, "name": "cat"}],
        "annotations": [
            {"image_id": 100 + i, "category_id": (3, 7)[class_id], "bbox": box}
            for i in indices
            for class_id, *box in boxes_of(i)
        ],
    }


def write_set(folder, format, count=10):
    folder = Path(folder)
    for index in range(count):
        write_picture(folder / "images" / f"{index}.png", index)
        if format == "voc":
            write(folder / "annotations" / f"{index}.xml", voc_text(index))
        elif format != "coco":
            write(folder / "labels" / f"{index}.txt", label_lines(index))
    if format == "coco":
        write(folder / "labels.json", json.dumps(coco_content(range(count))))
    elif format == "ultralytics":
        write(folder / "data.yaml", "path: /gone\ntrain: images\nval: images\nnames: [cat, no]")
    elif format == "darknet":
        write(folder / "classes.txt", "\n".join(NAMES))
    return folder
