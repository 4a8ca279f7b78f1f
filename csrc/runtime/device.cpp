#include "runtime/device.hpp"

#include <pthread.h>

namespace gemm_ext {
namespace {

bool forked = false;

CUcontext current_context() {
  static auto* get = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  get(&context);
  return context;
}

void set_context(CUcontext context) {
  static auto* set = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  set(context);
}

DeviceInfo query(int ordinal) {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  const auto attribute = [=](cudaDeviceAttr which) {
    int value;
    CUDA_CHECK(cudaDeviceGetAttribute(&value, which, ordinal));
    return value;
  };
  cudaDeviceProp properties;
  CUDA_CHECK(cudaGetDeviceProperties(&properties, ordinal));
  return {properties.name,
          10 * properties.major + properties.minor,
          properties.multiProcessorCount,
          int(properties.sharedMemPerBlockOptin),
          int64_t(properties.totalGlobalMem),
          1e3 * attribute(cudaDevAttrClockRate),
          2e3 * attribute(cudaDevAttrMemoryClockRate) * properties.memoryBusWidth / 8};
}

}  // namespace

const DeviceInfo& device_info(int ordinal) {
  static PerDevice<DeviceInfo> infos;
  return infos.get(ordinal, [=] { return query(ordinal); });
}

int current_device() {
  int ordinal;
  CUDA_CHECK(cudaGetDevice(&ordinal));
  return ordinal;
}

ScopedDevice::ScopedDevice(int ordinal) {
  static PerDevice<CUcontext> primaries;
  const CUcontext found = current_context();
  const CUcontext wanted = primaries.get(ordinal, [=] {
    CUDA_CHECK(cudaSetDevice(ordinal));
    return current_context();
  });
  if (found == wanted) return;
  set_context(wanted);
  // A thread without a context is on device 0 to every library, and must stay so.
  restore_ = found || ordinal != 0;
  previous_ = found;
}

ScopedDevice::~ScopedDevice() {
  if (restore_) set_context(previous_);
}

bool is_forked_child() { return forked; }

}  // namespace gemm_ext
