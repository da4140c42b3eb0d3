"""What happens to an input before the network, and to an output after it."""
