"""Rewrites models as ONNX Runtime sessions are created."""
