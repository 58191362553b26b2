"""The slow twin of `Box.quantize`, one reading at a time."""

import math


def nearest_point(feature, reading):
    if math.isnan(reading):
        return feature.top
    steps = (reading - feature.origin) / feature.step + 0.5
    return math.floor(min(max(steps, feature.low), feature.high))
