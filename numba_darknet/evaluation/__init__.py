"""Scoring a network on labelled pictures: mAP, COCO's AP, confusion and accuracy."""
