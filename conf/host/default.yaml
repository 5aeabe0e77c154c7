# Estimates.
launch_ns: 2500
copy_ns: 2000
memset_ns: 2000
record_ns: 500
wait_ns: 300
callback_ns: 2000
query_ns: 500
synchronize_ns: 500  # with nothing to wait for
submit_ns: 2000  # from a call's return until its work can start
wake_ns: 1500  # from the end of work until the call that waits for it returns
callback_latency_ns: 10000  # from the end of earlier work until a callback runs
staging_buffer_bytes: 65536  # a pageable upload up to this size returns without waiting for its stream
staging_gb_s: 12  # the host's copying between pageable memory and the driver's pinned buffers
