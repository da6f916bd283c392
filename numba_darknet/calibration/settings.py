"""The defaults of `nd calibrate`, apart from the work so that its help shows at once."""

USUAL_PICTURES, MOST_PICTURES = 32, 256
TOLERANCE = 0.02  # the mean change in confidence
