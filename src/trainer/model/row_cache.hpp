// This file holds what a block remembers from one step of a search to the next.

#pragma once

#include <utility>

#include "kernels/backend.hpp"

namespace fermata::trainer {

/// A matrix that grows by rows: keys beside values, or an SSRU's cells. The next search reuses the
/// memory.
class RowCache {
 public:
  /// Makes room for `more.rows` rows after the first `kept` rows, and returns the new rows. They
  /// have the width and type of `more`.
  kernels::Matrix extend(kernels::Backend& backend, int kept, const kernels::Matrix& more) {
    rows_ = {memory_.data(), kept + more.rows, more.cols, more.cols, more.type};
    if (rows_.bytes() > memory_.size()) {
      const kernels::Matrix old = rows_.rowRange(0, kept);
      kernels::Buffer<std::byte> larger(backend, 2 * rows_.bytes());
      rows_.data = larger.data();
      if (kept > 0) backend.launch(kernels::copyOf(old, rows_.rowRange(0, kept)));
      memory_ = std::move(larger);
    }
    return rows_.rowRange(kept, more.rows);
  }
  const kernels::Matrix& rows() const { return rows_; }

 private:
  kernels::Buffer<std::byte> memory_;
  kernels::Matrix rows_;
};

}  // namespace fermata::trainer
