// Thrust's sort, reductions, scan and compaction.
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/unique.h>
#include "common.h"

int main() {
  const int n = 30000;
  std::vector<int> values(n);
  for (int &value : values) value = next_random() % 20000 - 10000;
  thrust::device_vector<int> keys(values.begin(), values.end()), order(n);
  auto print = [&](const char *label, thrust::device_vector<int> &v) { printf("%s: %08x\n", label, device_digest(v.data().get(), v.size())); };
  printf("sum %d\n", thrust::reduce(keys.begin(), keys.end()));
  thrust::sequence(order.begin(), order.end());
  thrust::stable_sort_by_key(keys.begin(), keys.end(), order.begin());
  printf("from %d to %d\n", int(keys.front()), int(keys.back()));
  print("order", order);
  keys.erase(thrust::unique(keys.begin(), keys.end()), keys.end());
  printf("%zu different\n", keys.size());
  thrust::inclusive_scan(keys.begin(), keys.end(), keys.begin());
  print("running sums", keys);
}
