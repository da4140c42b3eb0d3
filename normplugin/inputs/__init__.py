"""Puts input normalization into a graph, and takes it out."""
