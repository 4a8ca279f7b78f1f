// A copy that leaves its target in memory rather than in a core's cache.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace gemm_ext {

// A GPU reads lines that are dirty in a core's cache at half the speed of its link (on Sapphire Rapids).
// No other thread or device may read the target before this thread has called finish_streaming().
inline void streaming_copy(char* to, const char* from, int64_t bytes) {
#ifdef __SSE2__
  // A core reads several runs side by side faster than one.
  constexpr int64_t kLine = 64, kRuns = 4, kAhead = 4 * kLine, kShortest = 1024;
  if (bytes >= kShortest) {
    const int64_t head = -reinterpret_cast<uintptr_t>(to) % kLine;
    const int64_t run = (bytes - head) / (kRuns * kLine) * kLine, end = head + kRuns * run;
    std::memcpy(to, from, head);
    for (int64_t first = head; first < head + run; first += kLine) {
      for (int64_t line = first; line < end; line += run) {
        __builtin_prefetch(from + line + kAhead);
        for (int64_t i = line; i < line + kLine; i += sizeof(__m128i)) {
          _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                           _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
        }
      }
    }
    to += end, from += end, bytes -= end;
  }
#endif
  std::memcpy(to, from, bytes);
}

inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace gemm_ext
