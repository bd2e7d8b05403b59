#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"

namespace fermata::kernels {

using Doubles = std::vector<double>;

struct DeviceKind {
  std::string name;
  std::function<std::unique_ptr<Backend>(const StopToken&)> make;
};

/// Gives a test a back end, and moves data to and from it. Each test runs on each kind.
class Device : public testing::TestWithParam<DeviceKind> {
 protected:
  template <class T>
  T* put(const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    void* memory = buffers_.emplace_back(*backend, bytes.size()).data();
    backend->upload(bytes, memory);
    return static_cast<T*>(memory);
  }

  Matrix random(int rows, int cols, float limit = 1) {
    std::vector<float> values(static_cast<std::size_t>(rows) * cols);
    for (float& value : values) value = std::uniform_real_distribution(-limit, limit)(random_);
    return {put(values), rows, cols};
  }

  /// For an output: full of NaN.
  Matrix blank(int rows, int cols) {
    return {put(std::vector<float>(static_cast<std::size_t>(rows) * cols, NAN)), rows, cols};
  }
  Matrix blank(const Matrix& like) { return blank(like.rows, like.cols); }

  Doubles get(const Matrix& matrix) {
    std::vector<float> values(matrix.size());
    backend->download(matrix.data, std::as_writable_bytes(std::span(values)));
    return {values.begin(), values.end()};
  }

  /// Fails on NaN. The tolerance is relative for values above 1.
  void expectNear(const Matrix& matrix, const Doubles& expected, double tolerance = 2e-5) {
    const Doubles actual = get(matrix);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i])))
          << "element " << i << " of " << matrix.rows << " by " << matrix.cols;
    }
  }

  /// The gradient of `weights` · f(x), by central differences in double precision. `x` is what `f`
  /// reads, and is restored.
  static Doubles gradientOf(const std::function<Doubles()>& f, Doubles& x, const Doubles& weights) {
    constexpr double kStep = 1e-6;
    Doubles gradient(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double original = x[i];
      for (const double sign : {1, -1}) {
        x[i] = original + sign * kStep;
        const Doubles y = f();
        for (std::size_t j = 0; j < y.size(); ++j)
          gradient[i] += sign * y[j] * weights[j] / (2 * kStep);
      }
      x[i] = original;
    }
    return gradient;
  }

  /// Starts in the middle of a block of random bits.
  static Dropout dropout(double rate) {
    return {{.seed = 7, .site = 3, .time = 5}, Dropout::thresholdFor(rate), 1003};
  }

  StopSource stop;
  std::unique_ptr<Backend> backend = GetParam().make(stop.token());

 private:
  std::deque<Buffer<std::byte>> buffers_;
  std::mt19937 random_{1};
};

}  // namespace fermata::kernels
