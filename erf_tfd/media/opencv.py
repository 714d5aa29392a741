"""Import OpenCV when it is first needed."""

import os
from functools import cache
from typing import Any

from erf_tfd.errors import installation_errors

OPENCV = (
    "OpenCV's face cascade",
    'uninstall every OpenCV package, then pip install "opencv-python-headless<5"',
)
"""What fails, and the remedy."""


@cache
def import_opencv() -> Any:
    environment = os.environ.copy()
    with installation_errors(*OPENCV):
        try:
            import cv2.data
        finally:  # OpenCV changes its library path, which every later child process would inherit.
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
    return cv2
