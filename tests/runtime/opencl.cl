// clang -cl-std=CL1.2 -target nvptx64-nvidia-nvcl -march=sm_80 -O2 -S opencl.cl -o opencl.ptx

__kernel void reverse(__global float *x, __local float *staged, __constant float *factor) {
  staged[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = sqrt(staged[get_local_size(0) - 1 - get_local_id(0)]) * *factor;
}

__kernel void shape(__global uint *out, uint axis) {
  atomic_inc(out);
  atomic_max(out + 1, (uint)get_global_id(axis));
  out[2] = get_global_size(axis) + get_global_offset(axis);
  out[3] = get_num_groups(axis);
  out[4] = get_work_dim();
}

__kernel void say(int number) { printf("%d %s %.1f\n", min(number, 7), "of", 2.5f); }

__kernel void exponential(__global float *x) { *x = exp(*x); }
