// Scales and slices both operands into the main loop's layout, and sums up each line for the guard.
#pragma once

#include "arithmetic/split.hpp"
#include "kernels/split/doubts.cuh"
#include "kernels/strips.cuh"

namespace gemm_ext::split {

template <class Format>
struct Product {
  using Input = std::conditional_t<std::is_same_v<Format, Bfloat16Triple>, Bfloat16, Half>;
  static constexpr int kSlices = Format::kSlices;
  static constexpr float kLift = Format::kLift;
  static constexpr bool kRounds = true, kAcrossA = false, kAcrossB = false;

  // Of `depth` real entries, in whole cache lines.
  static int64_t bytes(int64_t depth) { return round_up(depth, kSlices == 2 ? 32 : 64) * kSlices * 2; }
};

constexpr int kRun = 8;

template <class T>
struct Packing {
  Source<T> source;
  int64_t lines;  // real ones
  bool doubled;   // whether each line of the source gives two
  Strips strips;
  char* slices;     // [matrix][line][k / 16][slice][k % 16]
  Line* summaries;  // [matrix][part][line]
};

template <class T>
DEVICE Packet<float, kRun> reals_of(Packet<T, kRun / kReals<T>> entries, bool doubled, int64_t line) {
  Packet<float, kRun> reals;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    reals[i] = embedded(widen(entries[i / kReals<T>]), doubled, line % 2, i % kReals<T>);
  }
  return reals;
}

template <class Format, class T>
DEVICE void pack_strip(const Packing<T>& packing, int64_t strip, int64_t line_bytes, float tolerance) {
  using Input = typename Product<Format>::Input;
  constexpr int kEntryBytes = Format::kSlices * sizeof(Input);
  __shared__ uint32_t largest[Strips::kMaxLines];
  __shared__ Packet<char, sizeof(Tally)> tally_bytes[Strips::kMaxLines];
  const Strips& strips = packing.strips;
  const Strips::Place place = strips.place(strip);
  const Lines<T> lines = lines_at(packing.source, place);
  const int64_t line = kIsComplex<T> && packing.doubled ? place.line / 2 : place.line;
  const int64_t first_byte = place.part * packing.source.part_depth * kReals<T> * kEntryBytes;
  const int64_t part_bytes = round_up(lines.depth * kReals<T>, 64) * kEntryBytes;
  const int depth = place.line < packing.lines
                        ? int(smaller(part_bytes, line_bytes - first_byte) / (kEntryBytes * kReals<T>))
                        : 0;

  Tally& total = reinterpret_cast<Tally&>(tally_bytes[place.slot]);
  if (strips.leads()) largest[place.slot] = 0, total = {};
  __syncthreads();
  uint32_t mine = 0;
  strips.for_each_run<kRun / kReals<T>, false>(lines, line, depth, [&](int, const auto& run) {
    for (float x : reals_of<T>(run, false, 0).entry) mine = max(mine, magnitude_bits(x));
  });
  atomicMax(&largest[place.slot], mine);
  __syncthreads();

  const Slicer<Format> slicer(largest[place.slot]);
  char* target = packing.slices + (place.matrix * packing.lines + place.line) * line_bytes + first_byte;
  Tally tally;
  strips.for_each_run<kRun / kReals<T>, true>(lines, line, depth, [&](int entry, const auto& run) {
    const unsigned k = entry * kReals<T>;
    Packet<Input, kRun> packets[Format::kSlices];
    slicer.slice(reals_of<T>(run, packing.doubled, place.line).entry, tally,
                 [&](int i, int slice, float part) { packets[slice][i] = Input(part); });
#pragma unroll
    for (int slice = 0; slice < Format::kSlices; ++slice) {
      const int64_t offset =
          int64_t(k / 16 * Format::kSlices + slice) * tensor::kUnitBytes + k % 16 * sizeof(Input);
      *reinterpret_cast<uint4*>(target + offset) = bit_cast<uint4>(packets[slice]);
    }
  });
  if (tally.loss) atomicAdd(&total.loss, tally.loss);
  atomicAdd(&total.nonzeros, tally.nonzeros);
  atomicOr(&total.flags, tally.flags);
  __syncthreads();
  if (strips.leads() && depth) {
    const int64_t piece = place.matrix * packing.source.parts + place.part;
    packing.summaries[piece * packing.lines + place.line] = slicer.summarise(total, tolerance);
  }
}

// Runs only if there is no `earlier` attempt, or if that left too many doubts. Empties the list `doubts`.
template <class Format, class T>
__global__ __launch_bounds__(Strips::kThreads,
                             2) void pack(const __grid_constant__ Packet<Packing<T>, 2> operands,
                                          int64_t line_bytes, float tolerance, Doubts earlier,
                                          Doubts doubts) {
  await_earlier_kernels();
  if (earlier.count && !earlier.overflowed()) return;
  if (blockIdx.x == 0 && threadIdx.x == 0) *doubts.count = 0;
  const int64_t firsts = operands[0].strips.count(), all = firsts + operands[1].strips.count();
  for (int64_t strip = blockIdx.x; strip < all; strip += gridDim.x) {
    pack_strip<Format>(operands[strip >= firsts], strip >= firsts ? strip - firsts : strip, line_bytes,
                       tolerance);
    __syncthreads();
  }
}

}  // namespace gemm_ext::split
