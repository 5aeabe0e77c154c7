# From tests/silicon/streams/NOTES.md.
kernel_start_ns: 450  # from a block's placement on an idle GPU to its first instruction; half of an empty kernel
kernel_end_ns: 450  # from the last instruction to the end of the kernel; the other half
block_refill_ns: 300  # until a freed slot holds a running block again
block_interval_ns: 0.6  # between two blocks leaving the dispatcher
