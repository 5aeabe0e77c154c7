"""mgsim: a discrete-event multi-GPU simulator that runs PTX."""

__version__ = "0.1.0"
