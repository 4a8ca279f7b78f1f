// The order in which blocks take the tiles of C.
#pragma once

#include "arithmetic/divisor.hpp"
#include "kernels/problem.cuh"

namespace gemm_ext {

struct Tile {
  int64_t item, row, column;  // the row and column of its first entry
};

// A stack of results.
struct Shape {
  Shape(int64_t m, int64_t n, int64_t items, bool symmetric)
      : m(m), n(n), items(items), symmetric(symmetric) {}
  Shape(const Problem& problem) : Shape(problem.m, problem.n, problem.items(), problem.symmetric) {}

  int64_t m, n, items;
  bool symmetric;
};

// Tiles run down bands of rows, so that the blocks in flight share their operands in L2.
class TileOrder {
 public:
  TileOrder(const Shape& shape, int height, int width) : height_(height), width_(width) {
    int64_t rows = ceil_div(shape.m, height), columns = ceil_div(shape.n, width), per_item = rows * columns;
    if (shape.symmetric) {
      // The upper triangle of squares is a rectangle once row r is joined with the r-th from the bottom.
      const int side = std::max(height, width);
      squares_ = ceil_div(shape.m, side), per_square_ = side / std::min(height, width);
      rows = squares_ / 2, columns = squares_ + 1, per_item = squares_ * columns / 2 * per_square_;
    }
    const int64_t band = std::max(1, kBandRows / height);
    per_item_ = per_item, per_band_ = band * columns, band_ = band, last_band_ = rows % band;
    whole_bands_ = rows / band, rectangle_ = rows * columns, count_ = per_item * shape.items;
  }

  HOST_DEVICE int64_t count() const { return count_; }

  HOST_DEVICE Tile operator[](int64_t index) const {
    if (per_item_.value() == 1) return {index, 0, 0};
    const auto [item, place] = per_item_.divide(index);
    if (!squares_) {
      const Cell cell = banded(place);
      return {item, cell.row * height_, cell.column * width_};
    }
    // An odd triangle's middle row has no partner, and comes last.
    const int64_t square = place / per_square_, within = place - square * per_square_;
    Cell cell =
        square < rectangle_ ? banded(square) : Cell{squares_ / 2, square - rectangle_ + squares_ / 2 + 1};
    cell = cell.column > cell.row ? Cell{cell.row, cell.column - 1}
                                  : Cell{squares_ - 1 - cell.row, squares_ - 1 - cell.column};
    const int side = height_ > width_ ? height_ : width_;
    return {item, cell.row * side + (height_ < width_ ? within * height_ : 0),
            cell.column * side + (width_ < height_ ? within * width_ : 0)};
  }

 private:
  static constexpr int kBandRows = 2048;

  struct Cell {
    int64_t row, column;
  };

  HOST_DEVICE Cell banded(int64_t place) const {
    const auto [band, rest] = per_band_.divide(place);
    const auto [column, row] = Divisor(band < whole_bands_ ? band_ : last_band_).divide(rest);
    return {band * band_.value() + row, column};
  }

  int height_, width_, per_square_ = 1;
  int64_t squares_ = 0, whole_bands_, rectangle_, count_;
  Divisor per_item_, per_band_, band_, last_band_;
};

}  // namespace gemm_ext
