// Prints `name value` lines for host_costs.py. Times are medians, in nanoseconds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr int REPEATS = 101, BATCH = 32;
constexpr size_t LARGE = 64 << 20;

__global__ void nothing() {}
__global__ void raise_flag(volatile int *flag) { *flag = 1; }
__global__ void stamp(long long *ns) { asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*ns)); }

__global__ void spin(long long cycles) {
  for (long long end = clock64() + cycles; clock64() < end;) {}
}

__global__ void note_sm(int *sms) {
  if (threadIdx.x == 0) asm volatile("mov.u32 %0, %%smid;" : "=r"(sms[blockIdx.x]));
  __nanosleep(20000);
}

double now() {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class F> double timed(F action) {
  double start = now();
  action();
  return now() - start;
}

template <class F> void report(std::string name, F sample, int repeats = REPEATS) {
  std::vector<double> values;
  for (int i = 0; i < repeats; i++) values.push_back(sample());
  if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess) exit(1);
  std::sort(values.begin(), values.end());
  printf("%s %.0f\n", name.c_str(), values[values.size() / 2]);
}

int main() {
  cudaStream_t stream, other;
  cudaEvent_t event, later;
  char *device, *pinned;
  int *mapped;
  std::vector<char> pageable(LARGE, 1);
  cudaStreamCreate(&stream), cudaStreamCreate(&other);
  cudaEventCreate(&event), cudaEventCreate(&later);
  cudaMalloc(&device, 2 * LARGE), cudaMallocHost(&pinned, LARGE), cudaMallocHost(&mapped, 4096);
  volatile int *flag = mapped;

  // A kernel's first launch may synchronize the device, so it must not come behind a gate.
  *flag = 1;
  nothing<<<1, 1>>>(), raise_flag<<<1, 1>>>(flag), spin<<<1, 1>>>(100000000);
  stamp<<<1, 1>>>((long long *)device);
  cudaMemsetAsync(device, 0, 4096), cudaMemcpyAsync(device, device + LARGE, 4096, cudaMemcpyDefault);
  cudaDeviceSynchronize();

  // The cost of one call, while its stream is held up for a millisecond.
  auto call = [&](const char *name, auto issue) {
    report(name, [&] {
      spin<<<1, 1, 0, stream>>>(2000000);
      cudaEventRecord(later, stream);
      double ns = timed([&] { for (int i = 0; i < BATCH; i++) issue(); });
      cudaDeviceSynchronize();
      return ns / BATCH;
    });
  };
  call("launch", [&] { nothing<<<1, 32, 0, stream>>>(); });
  call("upload", [&] { cudaMemcpyAsync(device, pinned, 1 << 17, cudaMemcpyDefault, stream); });
  call("download", [&] { cudaMemcpyAsync(pinned, device, 1 << 17, cudaMemcpyDefault, stream); });
  call("device_copy", [&] { cudaMemcpyAsync(device, device + LARGE, 1 << 17, cudaMemcpyDefault, stream); });
  call("memset", [&] { cudaMemsetAsync(device, 0, 1 << 17, stream); });
  call("record", [&] { cudaEventRecord(event, stream); });
  call("record_and_wait", [&] { cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event); });
  call("callback", [&] { cudaLaunchHostFunc(stream, [](void *) {}, nullptr); });
  call("query", [&] { cudaEventQuery(later), cudaGetLastError(); });
  report("synchronize", [&] { return timed([&] { cudaStreamSynchronize(stream); }); });

  auto round_trip = [&](std::string name, auto issue, int repeats = REPEATS) {
    report(name, [&] { return timed([&] { issue(), cudaStreamSynchronize(stream); }); }, repeats);
  };
  round_trip("kernel_round_trip", [&] { nothing<<<1, 32, 0, stream>>>(); });
  round_trip("upload_round_trip", [&] { cudaMemcpyAsync(device, pinned, 4096, cudaMemcpyDefault, stream); });
  round_trip("download_round_trip", [&] { cudaMemcpyAsync(pinned, device, 4096, cudaMemcpyDefault, stream); });

  report("call_to_flag", [&] {
    *flag = 0;
    double ns = timed([&] { raise_flag<<<1, 1, 0, stream>>>(flag); while (!*flag) {} });
    cudaStreamSynchronize(stream);
    return ns;
  });

  report("events_around_a_kernel", [&] {
    spin<<<1, 1, 0, stream>>>(200000);
    cudaEventRecord(event, stream), nothing<<<1, 32, 0, stream>>>(), cudaEventRecord(later, stream);
    cudaStreamSynchronize(stream);
    float ms;
    cudaEventElapsedTime(&ms, event, later);
    return ms * 1e6;
  });

  report("kernel_callback_kernel", [&] {
    long long *stamps = (long long *)(mapped + 16);
    spin<<<1, 1, 0, stream>>>(200000);
    stamp<<<1, 1, 0, stream>>>(stamps);
    cudaLaunchHostFunc(stream, [](void *) {}, nullptr);
    stamp<<<1, 1, 0, stream>>>(stamps + 1);
    cudaStreamSynchronize(stream);
    return double(stamps[1] - stamps[0]);
  });

  for (size_t nbytes = 4096; nbytes <= LARGE; nbytes *= 2) {
    std::string size = ":" + std::to_string(nbytes);
    auto upload = [&] { cudaMemcpyAsync(device, pageable.data(), nbytes, cudaMemcpyDefault, stream); };
    round_trip("pageable_upload" + size, upload, 11);
    round_trip("pageable_download" + size,
               [&] { cudaMemcpyAsync(pageable.data(), device, nbytes, cudaMemcpyDefault, stream); }, 11);
    report("pageable_upload_call_behind_10ms" + size, [&] {
      spin<<<1, 1, 0, stream>>>(20000000);
      double ns = timed(upload);
      cudaStreamSynchronize(stream);
      return ns;
    }, 5);
  }

  int engines, sms;
  cudaDeviceGetAttribute(&engines, cudaDevAttrAsyncEngineCount, 0);
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  printf("copy_engines %d\n", engines);
  note_sm<<<sms, 1024>>>(mapped);
  cudaDeviceSynchronize();
  for (int block = 0; block < sms; block++) printf("sm_of_block:%d %d\n", block, mapped[block]);
}
