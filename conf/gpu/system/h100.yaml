# From tests/silicon/streams/NOTES.md, unless a comment says otherwise.

# Queues
compute_channels: 8  # CUDA_DEVICE_MAX_CONNECTIONS, by default
copy_channels: 8  # for each direction; CUDA_DEVICE_MAX_COPY_CONNECTIONS
highest_priority: -5
launch_interval_ns: 330  # between two grids of any streams: one event releases 40 within 13 µs
kernel_gap_ns: 1200  # from a kernel's end to the start of one that depends on it
event_ns: 300  # what an event or the legacy default stream adds to that
hand_over_ns: 6000  # in place of the gap, between a kernel and a copy engine, or two engines

# Blocks
kernel_start_ns: 450  # from a block's placement on an idle GPU to its first instruction; half of an empty kernel
kernel_end_ns: 450  # from the last instruction to the end of the kernel; the other half
block_refill_ns: 300  # until a freed slot holds a running block again
block_interval_ns: 0.6  # between two blocks leaving the dispatcher

# Copy engines
host_copy_engines: 1  # for each direction
peer_copy_engines: 3  # asyncEngineCount, from experiments/host_costs.py
copy_gap_ns: 1800  # between two copies of one engine
upload_setup_ns: 2500  # 3.0 µs, less the link's latency
download_setup_ns: 1000  # 1.5 µs, less the link's latency
peer_copy_setup_ns: 700  # published latencies of 2.3-3.4 µs for repeated copies, less the gap and the links' latency

# Memsets, and copies within the GPU
device_copy_ns: 1200  # of the smallest
device_copy_gb_s: 4400  # read plus written, while L2 keeps up
