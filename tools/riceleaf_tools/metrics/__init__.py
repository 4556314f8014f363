"""Scores of detections and diagnoses."""
