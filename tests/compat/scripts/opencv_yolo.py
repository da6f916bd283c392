"""A YOLO script for OpenCV 4, in both usual styles. Arguments: CFG WEIGHTS PICTURE."""

import sys

import cv2
import numpy as np

cfg, weights, path = sys.argv[1:]
picture = cv2.imread(path)
height, width = picture.shape[:2]

net = cv2.dnn.readNetFromDarknet(cfg, weights)
net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
net.setPreferableTarget(cv2.dnn.DNN_TARGET_CPU)
names = net.getLayerNames()
heads = [names[i - 1] for i in net.getUnconnectedOutLayers().flatten()]
net.setInput(cv2.dnn.blobFromImage(picture, 1 / 255.0, (320, 320), swapRB=True, crop=False))

boxes, confidences, class_ids = [], [], []
for rows in net.forward(heads):
    for row in rows:
        class_id = np.argmax(row[5:])
        if row[5 + class_id] > 0.25:
            x, y, w, h = row[:4] * np.array([width, height, width, height])
            boxes.append([int(x - w / 2), int(y - h / 2), int(w), int(h)])
            confidences.append(float(row[5 + class_id]))
            class_ids.append(class_id)
for i in cv2.dnn.NMSBoxes(boxes, confidences, 0.25, 0.45):
    print(class_ids[i], confidences[i], *boxes[i])
print(net.getPerfProfile()[0] * 1000.0 / cv2.getTickFrequency(), "ms", file=sys.stderr)

model = cv2.dnn_DetectionModel(cv2.dnn.readNet(weights, cfg))
model.setInputParams(size=(320, 320), scale=1 / 255, swapRB=True)
for class_id, confidence, box in zip(*model.detect(picture, 0.25, 0.45), strict=True):
    cv2.rectangle(picture, box, (0, 255, 0), 2)
    print(class_id, confidence, *box)
