"""Pixels: images, video, boxes and drawing."""
