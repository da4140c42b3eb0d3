"""The one exception family."""


class NormpluginError(ValueError):
    """Bad input. The message names the cause and the remedy."""
