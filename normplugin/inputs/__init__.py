"""How users describe inputs and outputs, and how that becomes a pipeline for a model."""
