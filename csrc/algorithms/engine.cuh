// The passes of the residue engine, for one product. Its callers decide on the precision.
#pragma once

#include "algorithms/algorithms.cuh"
#include "arithmetic/basis.hpp"
#include "kernels/residues/planes.cuh"
#include "runtime/memory.hpp"

namespace gemm_ext::residues {

// Fills `results` with the planes' products.
void multiply_planes(const tensor::Operand& a, const tensor::Operand& b, const Basis* basis,
                     const Results& results, bool symmetric, const Queue& queue);

// Waits for the stream.
template <class T>
T read_back(const T* value, const Queue& queue) {
  T copy;
  CUDA_CHECK(cudaMemcpyAsync(&copy, value, sizeof(T), cudaMemcpyDeviceToHost, queue.stream));
  CUDA_CHECK(cudaStreamSynchronize(queue.stream));
  return copy;
}

// The engine waits for the device, which a stream that is being recorded into a graph does not allow.
inline bool is_being_recorded(const Queue& queue) {
  cudaStreamCaptureStatus status;
  CUDA_CHECK(cudaStreamIsCapturing(queue.stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

// For the two operands.
template <class T>
using Both = Packet<T, 2>;

template <class T>
class Engine {
 public:
  // Surveys the operands, and waits for the outcome.
  Engine(const Problem& problem, const Queue& queue) : problem_(problem), queue_(queue), memory_(allocate()) {
    if (problem.k > kLongestDepth)
      throw std::invalid_argument("gemm_ext::multiply: k is too long for residues");
    CUDA_CHECK(cudaMemsetAsync(device_summaries_, 0, sizeof(summaries), queue.stream));
    for (int side = 0; side < sides(); ++side) {
      const Source<T> all = source(problem, side);
      const Strips strips(all, all.lines.count, 8, queue);
      queue.launch<survey<T>>({strips.count(), Strips::kThreads}, all, strips, lines[side],
                              &device_summaries_->entry[side]);
    }
    summaries = read_back(device_summaries_, queue);
    if (sides() == 1) summaries[1] = summaries[0], lines[1] = lines[0];
  }

  // Fills C. The basis must have room for the sum of the precisions.
  void multiply(Both<int> precisions, const Basis& basis) const {
    const int parts = int(ceil_div(problem_.k, kLongestSum));
    // Panels keep the working memory within twice the operands and the result.
    const auto [m, k, n] = std::array{problem_.m, line_bytes(), problem_.n};
    const int64_t room = 2 * int64_t(sizeof(T)) * ((round_up(m, 128) + round_up(n, 128)) * k + m * n);
    int64_t height = m, width = n;
    while (basis.count * ((height + width) * k + parts * height * width) > room &&
           std::max(height, width) > 1) {
      int64_t& longer = height >= width ? height : width;
      longer = round_up(ceil_div(longer, 2), longer > 256 ? 256 : 1);
    }
    const bool symmetric = problem_.symmetric && height == m && width == n && precisions[0] == precisions[1];

    Both<uint8_t*> planes;
    Results results{nullptr, 0, round_up(width, 16), parts};
    Arena arena;
    arena.reserve(planes[0], basis.count * height * k);
    arena.reserve(planes[1], symmetric ? 0 : basis.count * width * k);
    arena.reserve(results.data, basis.count * parts * height * results.pitch);
    const Allocation scratch = arena.allocate(queue_.stream);
    upload(basis);

    for (int64_t column = 0; column < n; column += width) {
      tensor::Operand a{}, b{};
      for (int64_t row = 0; row < m; row += height) {
        Problem panel =
            problem_.block<T>(row, std::min(height, m - row), column, std::min(width, n - column));
        panel.symmetric = symmetric;
        const Scaled rows{lines[0] + row, precisions[0]}, columns{lines[1] + column, precisions[1]};
        a = pack(source(panel, 0), rows, basis, planes[0]);
        if (row == 0) b = symmetric ? a : pack(source(panel, 1), columns, basis, planes[1]);
        results.rows = panel.m;
        multiply_planes(a, b, basis_, results, symmetric, queue_);
        reconstruct_into(panel, basis, results, rows, columns);
      }
    }
  }

  // Fills C by one product, for integers that each fit a byte: their residues modulo 256 are themselves.
  void multiply_bytes() const {
    const Basis& basis = bases(false).front();
    const Allocation planes((problem_.m + problem_.n) * line_bytes(), queue_.stream);
    upload(basis);
    const auto a = pack(source(problem_, 0), {lines[0], 0}, basis, planes.data<uint8_t>());
    const auto b =
        sides() == 1 ? a
                     : pack(source(problem_, 1), {lines[1], 0}, basis, planes.data<uint8_t>(a.matrix_pitch));
    multiply_int8(problem_, problem_.type, {a, b, {}, 1, line_bytes(), line_bytes()}, queue_);
  }

  static Source<T> source(const Problem& problem, int side) {
    return {problem, side ? problem.b : problem.a, side ? problem.n : problem.m, {}};
  }

  int sides() const { return problem_.symmetric ? 1 : 2; }

  Both<Line*> lines;
  Both<Summary> summaries;

 private:
  static constexpr int64_t kLongestDepth = 1 << 26;

  Allocation allocate() {
    Arena arena;
    arena.reserve(lines[0], problem_.m);
    arena.reserve(lines[1], problem_.n);
    arena.reserve(device_summaries_, 1);
    arena.reserve(basis_, 1);
    return arena.allocate(queue_.stream);
  }

  int64_t line_bytes() const { return round_up(problem_.k, 128); }

  void upload(const Basis& basis) const {
    const size_t bytes = offsetof(Basis, planes) + basis.count * sizeof(Plane);
    CUDA_CHECK(cudaMemcpyAsync(basis_, &basis, bytes, cudaMemcpyHostToDevice, queue_.stream));
  }

  tensor::Operand pack(const Source<T>& from, Scaled scaled, const Basis& basis, uint8_t* target) const {
    const auto in_words = [&](auto count) {
      const Strips strips(from, from.lines.count, kPackedRun<T, count>, queue_);
      queue_.launch<pack_planes<T, count>>({strips.count(), Strips::kThreads}, from, strips, scaled, basis_,
                                           target, int(line_bytes()));
    };
    const auto fits = [&](int count) { return scaled.precision < (32 * count - 1) * kEighths; };
    constexpr int kFewest = std::is_integral_v<T> && sizeof(T) < 8 ? 1 : 2;
    if (std::is_integral_v<T> || fits(2)) {
      in_words(std::integral_constant<int, kFewest>{});
    } else if constexpr (!std::is_integral_v<T>) {
      constexpr int kMiddle = sizeof(T) == 8 * kReals<T> ? 3 : kMaxWords;
      fits(3) ? in_words(std::integral_constant<int, kMiddle>{})
              : in_words(std::integral_constant<int, kMaxWords>{});
    }
    return tensor::packed(target, line_bytes(), from.lines.count, basis.count);
  }

  void reconstruct_into(const Problem& panel, const Basis& basis, const Results& results, Scaled rows,
                        Scaled columns) const {
    const Grid grid{ceil_div(panel.m * ceil_div(panel.n, kReconstructRun), kReconstructThreads),
                    kReconstructThreads};
    if constexpr (std::is_integral_v<T>) {
      queue_.launch<reconstruct<std::make_unsigned_t<T>, 2>>(grid, panel, basis_, results, rows, columns);
    } else if (basis.capacity < 126 * kEighths) {
      queue_.launch<reconstruct<T, 4>>(grid, panel, basis_, results, rows, columns);
    } else {
      queue_.launch<reconstruct<T, kMaxWords>>(grid, panel, basis_, results, rows, columns);
    }
  }

  const Problem& problem_;
  const Queue& queue_;
  Both<Summary>* device_summaries_;
  Basis* basis_;
  Allocation memory_;
};

}  // namespace gemm_ext::residues
