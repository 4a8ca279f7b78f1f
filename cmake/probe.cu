// Builds only with a toolkit that is new enough, and that accepts this machine's C++ compiler.
#include <cuda.h>
#include <cuda_bf16.h>

#include <functional>

__global__ void kernel() { asm volatile("wgmma.fence.sync.aligned;"); }

int main() {
  void* address;
  kernel<<<1, 128>>>();
  return cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &address, 12000, 0, nullptr);
}
