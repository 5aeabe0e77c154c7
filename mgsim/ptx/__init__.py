"""Text to a checked program: grammar, symbols, fat binaries, and resources from ptxas."""
