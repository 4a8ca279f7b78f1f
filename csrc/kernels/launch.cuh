// Launches that overlap with the end of the kernel before them.
#pragma once

#include <algorithm>

#include "arithmetic/basics.hpp"
#include "runtime/device.hpp"

namespace gemm_ext {

// Every kernel calls this before it touches global memory: on Hopper it may start before its predecessor
// ends.
DEVICE void await_earlier_kernels() {
#ifdef GEMM_EXT_HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The newest kernels that the current device has: 90, 80 or 75. A build for other cards gives a Hopper less.
int capability_of_code(int ordinal);

struct Grid {
  int64_t blocks;  // kernels loop over their work, so this may be cut to CUDA's limit
  int threads;
  int shared_bytes = 0;
  int cluster = 1;
  // Whether blocks may wait on the device for the kernel before. They crowd onto the multiprocessors that
  // come free first, which costs a grid that does not quite fill the device more than it saves.
  bool starts_early = false;
};

// Where kernels are queued.
struct Queue {
  explicit Queue(cudaStream_t stream, int most_capability = INT32_MAX)
      : stream(stream),
        ordinal(current_device()),
        device(device_info(ordinal)),
        capability(std::min(capability_of_code(ordinal), most_capability)),
        overlaps_(capability_of_code(ordinal) == 90) {}

  template <auto Kernel, class... Arguments>
  void launch(Grid grid, const Arguments&... arguments) const {
    allow_shared_memory<Kernel>(grid);
    cudaLaunchAttribute attributes[2];
    const cudaLaunchConfig_t config = configure(grid, attributes);
    CUDA_CHECK(cudaLaunchKernelEx(&config, Kernel, arguments...));
  }

  // How many blocks of a kernel run at once. It must always be launched with the same threads and memory.
  template <auto Kernel>
  int resident_blocks(Grid grid) const {
    static PerDevice<int> counts[2];
    return counts[grid.cluster > 1].get(ordinal, [&] {
      allow_shared_memory<Kernel>(grid);
      int count;
      if (grid.cluster == 1) {
        CUDA_CHECK(
            cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, Kernel, grid.threads, grid.shared_bytes));
        return count * device.multiprocessors;
      }
      cudaLaunchAttribute attributes[2];
      const cudaLaunchConfig_t config = configure(grid, attributes);
      CUDA_CHECK(cudaOccupancyMaxActiveClusters(&count, Kernel, &config));
      return count * grid.cluster;
    });
  }

  // Launches no more blocks than run at once.
  template <auto Kernel, class... Arguments>
  void launch_persistent(Grid grid, const Arguments&... arguments) const {
    grid.blocks = std::min<int64_t>(grid.blocks, resident_blocks<Kernel>(grid));
    grid.starts_early = true;
    launch<Kernel>(grid, arguments...);
  }

  cudaStream_t stream;
  int ordinal;
  const DeviceInfo& device;
  int capability;  // whose kernels to use

 private:
  bool overlaps_;

  template <auto Kernel>
  void allow_shared_memory(Grid grid) const {
    if (grid.shared_bytes <= 48 << 10) return;
    static PerDevice<bool> allowed;
    allowed.get(ordinal, [&] {
      CUDA_CHECK(
          cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes));
      return true;
    });
  }

  cudaLaunchConfig_t configure(Grid grid, cudaLaunchAttribute (&attributes)[2]) const {
    unsigned count = 0;
    if (overlaps_ && grid.starts_early) {
      attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (grid.cluster > 1) {
      attributes[count].id = cudaLaunchAttributeClusterDimension;
      attributes[count++].val.clusterDim = {unsigned(grid.cluster), 1, 1};
    }
    const unsigned blocks = unsigned(std::min<int64_t>(grid.blocks, 1 << 30));
    return {blocks, unsigned(grid.threads), size_t(grid.shared_bytes), stream, attributes, count};
  }
};

}  // namespace gemm_ext
