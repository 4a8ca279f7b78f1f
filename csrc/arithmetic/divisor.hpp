// Division by a number that the host knows: a multiplication, where the device would take a hundred
// instructions.
#pragma once

#include "arithmetic/basics.hpp"

namespace gemm_ext {

class Divisor {
 public:
  struct Result {
    int64_t quotient, remainder;
  };

  Divisor(int64_t value = 1) : value_(value), reciprocal_(UINT64_MAX / (value > 0 ? value : 1)) {}

  HOST_DEVICE int64_t value() const { return value_; }

  // For x that is not negative.
  HOST_DEVICE Result divide(int64_t x) const {
    const int64_t low = int64_t((unsigned __int128)uint64_t(x) * reciprocal_ >> 64);  // by 1 at most
    const int64_t rest = x - low * value_;
    return rest < value_ ? Result{low, rest} : Result{low + 1, rest - value_};
  }

 private:
  int64_t value_;
  uint64_t reciprocal_;
};

}  // namespace gemm_ext
