"""Faster R-CNN and SSD in Keras, behind the interfaces of the TensorFlow Object Detection API."""

import os

# TensorFlow reads these once, when it is first imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Half as fast again on a CPU.
