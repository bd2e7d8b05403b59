#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// y = x W + b. It has a part for each letter L of its suffixes, with the tensors PREFIX_WL and
/// PREFIX_bL, and their results lie side by side. In bfloat16, one product makes them all.
///
/// The bias's gradient is always left to the operation that makes the gradient of y, which saves a
/// pass over that.
class Linear {
 public:
  enum class Bias { InProduct, LeftToNextOperation };

  /// `out` is the width of each part.
  Linear(LayerContext& context, const std::string& prefix, std::string_view suffixes, int in,
         int out, Bias bias);

  const Parameter& bias(std::size_t part = 0) const { return *parts_[part].bias; }

  /// Into new memory.
  Matrix forward(const Pass& pass, const Matrix& x) const;
  /// Makes as many parts as `y` has room for, from `firstPart` on.
  void project(const Pass& pass, const Matrix& x, const Matrix& y, std::size_t firstPart = 0) const;
  /// Sets `dx`, or adds to it.
  void backward(const Pass& pass, const Matrix& x, const Matrix& dy, const Matrix& dx,
                bool accumulate) const;

 private:
  struct Part {
    const Parameter* weight;
    const Parameter* bias;
  };

  /// Calls `use(part, columns)` for each product that makes some columns of `y`.
  template <class Use>
  void forProducts(const Matrix& y, std::size_t firstPart, Use use) const;

  std::vector<Part> parts_;
  int out_;
  Bias bias_;
};

}  // namespace fermata::trainer
