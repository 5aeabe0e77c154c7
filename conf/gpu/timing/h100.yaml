quantum_cycles: 512  # how long one SM runs before the next does
