"""Runs what we write in the narrow type that OpenVINO picks by itself. See ``make test-arm``."""
