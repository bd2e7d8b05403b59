#pragma once

#include <string>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// y = x W + b, with the tensors PREFIX_WSUFFIX and PREFIX_bSUFFIX.
class Linear {
 public:
  Linear(Blueprint& blueprint, const std::string& prefix, const std::string& suffix, int in,
         int out);

  Matrix forward(const Pass& pass, const Matrix& x);
  /// The same into `y`. It doesn't keep x for `backward`.
  void project(const Pass& pass, const Matrix& x, const Matrix& y) const;
  /// Returns the gradient of x.
  Matrix backward(const Pass& pass, const Matrix& dy) const;
  /// Adds the gradient of x to `dx`, for an input that has other uses too.
  void backwardAdding(const Pass& pass, const Matrix& dy, const Matrix& dx) const;
  /// After `project`.
  void backward(const Pass& pass, const Matrix& x, const Matrix& dy, const Matrix& dx,
                bool accumulate = false) const;

 private:
  const Parameter& weight_;
  const Parameter& bias_;
  Matrix x_;
};

}  // namespace fermata::trainer
