"""Trained detectors find in real photos what C Darknet finds."""

import json

import pytest

import numba_darknet as nd

MODELS = [
    "yolo-fastest-1.1",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
    "yoloface-500k-v2",
]
TOLERANCE = 2e-3
THRESH = 0.25


def same(found, expected):
    values = (found.confidence, *found.box)
    return (found.class_id, found.name) == (expected["class_id"], expected["name"]) and (
        values == pytest.approx((expected["confidence"], *expected["box"]), abs=TOLERANCE)
    )


@pytest.mark.parametrize("model", MODELS)
def test_detections_are_darknets(shared, model):
    stem = shared / "models" / model / model
    net = nd.load(f"{stem}.cfg", f"{stem}.weights", names=f"{stem}.names", device="cpu")
    photos = json.loads((shared / "models/expected.json").read_text())[model]
    assert len(photos) == 6
    for photo, lists in photos.items():
        for resizing in ("stretch", "letterbox"):
            found = net.detect(shared / "images" / photo, THRESH, letterbox=resizing == "letterbox")
            confidences = [detection.confidence for detection in found]
            assert confidences == sorted(confidences, reverse=True)
            # Within the tolerance of the threshold, a detection may fall on either side of it.
            unclaimed = list(lists[f"{resizing}_low"])
            for detection in found:
                matches = [expected for expected in unclaimed if same(detection, expected)]
                assert matches, f"{photo}, {resizing}: Darknet does not find {detection}"
                unclaimed.remove(matches[0])
            for expected in lists[resizing]:
                if expected["confidence"] > THRESH + TOLERANCE:
                    assert any(same(one, expected) for one in found), (photo, resizing, expected)
