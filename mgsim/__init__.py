"""mgsim: a discrete-event multi-GPU simulator that runs PTX."""
