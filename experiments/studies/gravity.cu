// Each thread sums the pull of all sources on three bodies, whose state it keeps in registers.
extern "C" __global__ void gravity(const float4* bodies, const float4* sources, float4* pulls, int n, int count) {
  const int OWN = 3;
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  if (first >= n) return;
  float4 body[OWN], pull[OWN] = {};
  for (int k = 0; k < OWN; k++) body[k] = bodies[k * n + first];
#pragma unroll 8
  for (int j = 0; j < count; j++) {
    float4 source = sources[j];
    for (int k = 0; k < OWN; k++) {
      float x = source.x - body[k].x, y = source.y - body[k].y, z = source.z - body[k].z;
      float inverse = rsqrtf(x * x + y * y + z * z + 0.01f), strength = source.w * inverse * inverse * inverse;
      pull[k].x += strength * x, pull[k].y += strength * y, pull[k].z += strength * z;
    }
  }
  for (int k = 0; k < OWN; k++) pulls[k * n + first] = pull[k];
}
