// Reads and writes a strided host array as if its entries followed each other in C order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "arithmetic/basics.hpp"
#include "runtime/streaming_copy.hpp"

namespace gemm_ext {

class HostArray {
 public:
  using Axis = std::pair<int64_t, int64_t>;  // size, and stride in bytes

  // `swapped_size` is the size of the numbers whose bytes lie in reverse order, or 0 if they do not.
  HostArray(void* data, std::vector<Axis> axes, int entry_size, int swapped_size)
      : data_(static_cast<char*>(data)), axes_(std::move(axes)), size_(entry_size), swapped_(swapped_size) {
    if (axes_.empty()) axes_.emplace_back(1, entry_size);
  }

  int64_t bytes() const {
    int64_t total = size_;
    for (const Axis& axis : axes_) total *= axis.first;
    return total;
  }

  // How many bytes of whole entries it takes to reach an address that is a multiple of `alignment`.
  int64_t bytes_before_multiple(uintptr_t alignment) const {
    return round_up(-reinterpret_cast<uintptr_t>(data_) % alignment, size_);
  }

  // `first` and `count` are in bytes, and are multiples of the entry's size.
  void gather(int64_t first, int64_t count, char* packed) const {
    const bool streams = axes_.back().second == size_ && !swapped_;
    for_each_row(first, count, [&](char* row, int64_t done, int64_t entries) {
      if (streams) return streaming_copy(packed + done, row, entries * size_);
      copy_entries(packed + done, size_, row, axes_.back().second, entries);
    });
    finish_streaming();
    swap_bytes(packed, count);
  }

  // May change `packed`.
  void scatter(int64_t first, int64_t count, char* packed) const {
    swap_bytes(packed, count);
    for_each_row(first, count, [&](char* row, int64_t done, int64_t entries) {
      copy_entries(row, axes_.back().second, packed + done, size_, entries);
    });
  }

  // Makes the system map the pages that scatter() is about to write, and may change their entries.
  void touch(int64_t first, int64_t count) const {
    if (axes_.back().second != size_) return;
    for_each_row(first, count, [&](volatile char* row, int64_t, int64_t entries) {
      for (int64_t i = 0; i < entries * size_; i += 4096) row[i] = 0;
    });
  }

 private:
  template <class Visit>
  void for_each_row(int64_t first, int64_t count, Visit visit) const {
    const int64_t length = axes_.back().first;
    for (int64_t done = 0; done < count;) {
      int64_t index = (first + done) / size_;
      const int64_t entries = std::min(length - index % length, (count - done) / size_);
      char* row = data_;
      for (auto axis = axes_.rbegin(); axis != axes_.rend(); index /= axis->first, ++axis) {
        row += index % axis->first * axis->second;
      }
      visit(row, done, entries);
      done += entries * size_;
    }
  }

  void copy_entries(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) const {
    if (to_stride == size_ && from_stride == size_) {
      std::memcpy(to, from, count * size_);
      return;
    }
    with_constant(size_, [=](auto size) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, size);
    });
  }

  void swap_bytes(char* data, int64_t count) const {
    if (!swapped_) return;
    with_constant(swapped_, [=](auto size) {
      for (char* number = data; number < data + count; number += size) std::reverse(number, number + size);
    });
  }

  // A size known at compile time turns the loops above into plain loads and stores.
  template <int Size = 16, class Body>
  static void with_constant(int size, Body body) {
    if (size == Size) return body(std::integral_constant<int, Size>{});
    if constexpr (Size > 1) with_constant<Size / 2>(size, body);
  }

  char* data_;
  std::vector<Axis> axes_;
  int size_, swapped_;
};

}  // namespace gemm_ext
