struct Job {
  char tag;
  const float* in;
  float* out;
  int n;
};
struct Link {
  Link* next;
  int value;
};

__constant__ float weights[4] = {1, 2, 3, 4};

extern "C" {
__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

__global__ void weigh(Job job) {
  int i = threadIdx.x;
  if (i < job.n) job.out[i] = job.in[i] * weights[i % 4] + job.tag;
}

__global__ void walk(const Link* link, int* sum) {
  for (; link; link = link->next) *sum += link->value;
}

__global__ void spin(volatile int* flag) {
  while (!*flag) {
  }
}
}
