"""The forms in which a graph decodes, resizes, crops and pads frames."""
