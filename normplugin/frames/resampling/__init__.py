"""The ways to resize. Each ``resample`` takes a picture, and the bands down and across."""
