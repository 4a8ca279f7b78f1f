// The order in which blocks take the tiles of C.
#pragma once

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
    rows_ = ceil_div(shape.m, height), columns_ = ceil_div(shape.n, width);
    band_ = std::max(1, kBandRows / height);
    if (shape.symmetric) {
      const int side = std::max(height, width);
      squares_ = ceil_div(shape.m, side), per_square_ = side / std::min(height, width);
      rows_ = ceil_div(squares_, 2), columns_ = squares_ + 1;
    }
    // An odd triangle's middle row is folded onto itself. It comes last, and its second copy is left out.
    per_item_ = (squares_ ? int64_t(squares_) * (squares_ + 1) / 2 : int64_t(rows_) * columns_) * per_square_;
    if (per_item_ > INT32_MAX) throw std::invalid_argument("gemm_ext::multiply: the result is too large");
    count_ = per_item_ * shape.items;
  }

  HOST_DEVICE int64_t count() const { return count_; }

  HOST_DEVICE Tile operator[](int64_t index) const {
    const int64_t item = index < per_item_ ? 0 : index / per_item_;
    const unsigned place = unsigned(index - item * per_item_);
    if (!squares_) {
      const Cell cell = banded(place, rows_);
      return {item, int64_t(cell.row) * height_, int64_t(cell.column) * width_};
    }
    // The upper triangle of squares is a rectangle once row r is joined with the r-th from the bottom.
    const unsigned square = place / per_square_, within = place % per_square_,
                   paired = squares_ / 2 * columns_;
    Cell cell = square < paired ? banded(square, squares_ / 2) : Cell{squares_ / 2, square - paired + rows_};
    cell = cell.column > cell.row ? Cell{cell.row, cell.column - 1}
                                  : Cell{squares_ - 1 - cell.row, squares_ - 1 - cell.column};
    const int64_t side = height_ > width_ ? height_ : width_;
    return {item, cell.row * side + (height_ < width_ ? within * height_ : 0),
            cell.column * side + (width_ < height_ ? within * width_ : 0)};
  }

 private:
  static constexpr int kBandRows = 2048;

  struct Cell {
    unsigned row, column;
  };

  HOST_DEVICE Cell banded(unsigned place, unsigned rows) const {
    const unsigned top = place / columns_ / band_ * band_, rest = place - top * columns_;
    const unsigned height = smaller(band_, rows - top);
    return {top + rest % height, rest / height};
  }

  int height_, width_;
  unsigned rows_, columns_, band_, squares_ = 0, per_square_ = 1;
  int64_t per_item_, count_;
};

}  // namespace gemm_ext
