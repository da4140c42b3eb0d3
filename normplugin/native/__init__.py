"""The native library, and the kernel in it that turns frames into a network's input."""
