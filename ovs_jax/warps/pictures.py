"""Shows a flow as a picture."""

import cv2
import numpy as np


def flow_colors(flow: np.ndarray, longest: float) -> np.ndarray:
    """Colours a flow (H, W, 2) as 8-bit RGB: direction is hue, and `longest` is full saturation."""
    flow = np.nan_to_num(flow)
    speed, direction = cv2.cartToPolar(flow[..., 0], flow[..., 1], angleInDegrees=True)
    saturation = 255 * np.minimum(speed / longest, 1)
    hsv = np.dstack([direction / 2, saturation, np.full_like(speed, 255)])
    return cv2.cvtColor(hsv.astype(np.uint8), cv2.COLOR_HSV2RGB)
