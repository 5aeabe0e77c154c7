"""The execution core that all GPUs share: decoded kernels, warps, divergence, barriers and memory."""
