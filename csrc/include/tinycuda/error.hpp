#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace tinycuda {

/// A failed CUDA call. The message has the file, the line, the call and CUDA's reason.
class Error : public std::runtime_error {
 public:
  Error(cudaError_t code, const char* call, const char* file, int line)
      : std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + call + ": " +
                           cudaGetErrorString(code)),
        code_(code) {}

  cudaError_t code() const noexcept { return code_; }

 private:
  cudaError_t code_;
};

inline void check(cudaError_t code, const char* call, const char* file, int line) {
  if (code == cudaSuccess) return;
  cudaGetLastError();  // or the next check of a launch would report this error again
  throw Error(code, call, file, line);
}

}  // namespace tinycuda

/// Throws tinycuda::Error unless `call` returns cudaSuccess.
#define CUDA_CHECK(call) ::tinycuda::check((call), #call, __FILE__, __LINE__)
