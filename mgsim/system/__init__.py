"""The machine as SimPy processes, and the public API."""
