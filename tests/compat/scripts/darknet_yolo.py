"""A script for darknet.py, with one image for all frames. Arguments: CFG DATA WEIGHTS PICTURE..."""

import sys

import cv2
import darknet

cfg, data, weights, *paths = sys.argv[1:]
network, names, colours = darknet.load_network(cfg, data, weights, batch_size=1)
size = darknet.network_width(network), darknet.network_height(network)
image = darknet.make_image(*size, 3)

for path in paths:
    frame = cv2.resize(cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB), size)
    darknet.copy_image_from_bytes(image, frame.tobytes())
    detections = darknet.detect_image(network, names, image, thresh=0.25)
    darknet.print_detections(detections, True)
    drawn = darknet.draw_boxes(detections, frame, colours)
    cv2.imwrite("drawn.png", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))

darknet.free_image(image)
darknet.free_network_ptr(network)
