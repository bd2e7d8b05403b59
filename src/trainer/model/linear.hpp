// This file declares the fully connected layer that attention and feed-forward blocks are built on.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// Computes y = x W + b. The layer has one part for each letter L of its suffixes, with the tensors
/// PREFIX_WL and PREFIX_bL, and the parts' results are side by side in y. In bfloat16, one product
/// computes all of them.
///
/// The bias's gradient is always left to the operation that computes the gradient of y, which saves
/// one pass over that matrix.
class Linear {
 public:
  enum class Bias { InProduct, LeftToNextOperation };

  /// `out` is the width of each part.
  Linear(LayerContext& context, const std::string& prefix, std::string_view suffixes, int in,
         int out, Bias bias);
  /// Makes a layer without a bias, with one part for each name of a tensor.
  Linear(LayerContext& context, std::initializer_list<std::string> weights, int in, int out);

  const Parameter& bias(std::size_t part = 0) const { return *parts_[part].bias; }

  /// Computes all the parts, and returns them in new memory from the arena.
  Matrix forward(const Pass& pass, const Matrix& x) const;
  /// Computes as many parts as `y` has columns for, from `firstPart` on.
  void project(const Pass& pass, const Matrix& x, const Matrix& y, std::size_t firstPart = 0) const;
  /// Computes the weights' gradient and `dx`. It adds to `dx` if `accumulate` is true.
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
