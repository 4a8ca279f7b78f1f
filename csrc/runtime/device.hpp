// Facts about a GPU, and the choice of which one a thread works on.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <string>

#include "tinycuda/error.hpp"

namespace gemm_ext {

inline constexpr int kMaxDevices = 64;

struct DeviceInfo {
  std::string name;
  int capability;  // 90 for Hopper
  int multiprocessors;
  int shared_memory;  // the most that one block may ask for
  int64_t memory;
  double clock;      // cycles per second
  double bandwidth;  // bytes per second
};

// Creates no context on the device.
const DeviceInfo& device_info(int ordinal);

int current_device();

// A value for each device, made on its first use there and never destroyed: at exit CUDA may be gone first.
template <class T>
class PerDevice {
 public:
  template <class Make>
  T& get(int ordinal, Make make) {
    std::call_once(made_.at(ordinal), [&] { values_[ordinal] = new T(make()); });
    return *values_[ordinal];
  }

 private:
  std::array<std::once_flag, kMaxDevices> made_;
  std::array<T*, kMaxDevices> values_{};
};

// Makes a device current, and afterwards restores what another library in this thread had chosen.
class ScopedDevice {
 public:
  explicit ScopedDevice(int ordinal);
  ~ScopedDevice();
  ScopedDevice(const ScopedDevice&) = delete;
  ScopedDevice& operator=(const ScopedDevice&) = delete;

 private:
  CUcontext previous_ = nullptr;
  bool restore_ = false;
};

// The driver's functions are looked up at run time, so that the library loads where there is no driver.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  CUDA_CHECK(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, nullptr));
  CUDA_CHECK(address ? cudaSuccess : cudaErrorInsufficientDriver);
  return reinterpret_cast<Function*>(address);
}

// Whether this process was forked from one that had used CUDA, in which case no CUDA call is safe.
bool is_forked_child();

}  // namespace gemm_ext
