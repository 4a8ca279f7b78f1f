#include "runtime/memory.hpp"

#include <vector>

#include "gemm_ext/gemm.hpp"
#include "runtime/device.hpp"

namespace gemm_ext {
namespace {

// CUDA's pool takes about as long as a small product, so small blocks wait on shelves, one for each power of
// two. Only the default stream uses them: within one stream, reuse needs no further ordering.
constexpr size_t kSmallestBlock = 512;
constexpr int kShelves = 14;  // up to 4 MiB
constexpr size_t kBlocksPerShelf = 4;

struct Pool {
  explicit Pool(int device) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    CUDA_CHECK(cudaMemPoolCreate(&handle, &properties));
    // Beyond this, idle memory goes back to the driver, and so to other libraries.
    uint64_t kept = device_info(device).memory / 4;
    CUDA_CHECK(cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &kept));
  }

  // In whole chunks of 16 bytes, as kernels read them.
  void* allocate(size_t bytes, cudaStream_t stream) {
    void* data;
    CUDA_CHECK(cudaMallocFromPoolAsync(&data, (bytes + 15) / 16 * 16, handle, stream));
    return data;
  }

  void* take(int shelf) {
    std::lock_guard lock(mutex);
    if (shelves[shelf].empty()) return allocate(kSmallestBlock << shelf, nullptr);
    void* data = shelves[shelf].back();
    shelves[shelf].pop_back();
    return data;
  }

  bool put_back(int shelf, void* data) {
    std::lock_guard lock(mutex);
    if (shelves[shelf].size() == kBlocksPerShelf) return false;
    shelves[shelf].push_back(data);
    return true;
  }

  cudaMemPool_t handle;
  std::mutex mutex;
  std::array<std::vector<void*>, kShelves> shelves;
};

Pool& pool_of(int device) {
  static PerDevice<Pool> pools;
  return pools.get(device, [=] { return Pool(device); });
}

}  // namespace

Allocation::Allocation(size_t bytes, cudaStream_t stream) : stream_(stream), device_(current_device()) {
  if (!bytes) return;
  if (stream || bytes > kSmallestBlock << (kShelves - 1)) {
    data_ = pool_of(device_).allocate(bytes, stream);
    return;
  }
  for (shelf_ = 0; kSmallestBlock << shelf_ < bytes;) ++shelf_;
  data_ = pool_of(device_).take(shelf_);
}

Allocation::Allocation(size_t bytes, cudaStream_t stream, cudaStream_t filling_stream)
    : stream_(stream), device_(current_device()) {
  data_ = pool_of(device_).allocate(bytes, filling_stream);
}

Allocation::~Allocation() {
  if (!data_ || is_forked_child()) return;
  if (shelf_ >= 0 && pool_of(device_).put_back(shelf_, data_)) return;
  ScopedDevice scope(device_);
  if (cudaFreeAsync(data_, stream_) != cudaSuccess) cudaGetLastError();  // at exit, or after a failure
}

PoolUsage pool_usage() {
  const cudaMemPool_t pool = pool_of(current_device()).handle;
  PoolUsage usage;
  uint64_t zero = 0;
  CUDA_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &usage.reserved));
  CUDA_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &usage.used));
  CUDA_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &usage.peak_used));
  CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero));
  return usage;
}

void release_memory() {
  Pool& pool = pool_of(current_device());
  {
    std::lock_guard lock(pool.mutex);
    for (auto& shelf : pool.shelves) {
      for (; !shelf.empty(); shelf.pop_back()) CUDA_CHECK(cudaFreeAsync(shelf.back(), nullptr));
    }
  }
  CUDA_CHECK(cudaDeviceSynchronize());
  CUDA_CHECK(cudaMemPoolTrimTo(pool.handle, 0));
}

}  // namespace gemm_ext
