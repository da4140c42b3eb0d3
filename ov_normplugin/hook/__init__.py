"""Rewrites models as an ``ov.Core`` reads or compiles them."""
