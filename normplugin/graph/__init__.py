"""The neutral graph that adapters lift a model into, and the one way to change it."""
