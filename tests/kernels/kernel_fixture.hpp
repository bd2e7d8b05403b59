// This file holds the fixture and the comparisons that the tests of the kernels share.

#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "fermata/stop.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "support/emulation/bfloat16.hpp"
#include "support/on_device.hpp"

namespace fermata::kernels {

using Doubles = std::vector<double>;

inline Doubles softmax(Doubles x) {
  const double largest = *std::max_element(x.begin(), x.end());
  for (double& value : x) value = std::exp(value - largest);
  const double total = std::accumulate(x.begin(), x.end(), 0.0);
  for (double& value : x) value /= total;
  return x;
}

struct Shape {
  int rows, cols;
};

/// Adds each row of `matrix` to `sums`.
inline Doubles addRows(const Doubles& matrix, Doubles sums) {
  for (std::size_t i = 0; i < matrix.size(); ++i) sums[i % sums.size()] += matrix[i];
  return sums;
}

/// Gives a test a back end, and moves data to and from it. Each test runs on each kind of back end.
class Device : public test::OnDevice {
 protected:
  /// The largest relative error of rounding to bfloat16.
  static constexpr double kRounding = 0x1p-8;

  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    backend = onCpu() ? cpu::makeBackend(GetParam().cpuThreads, stop.token())
                      : cuda::open({.fp16 = inBfloat16()}, stop.token());
  }

  template <class T>
  T* put(const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    void* memory = buffers_.emplace_back(*backend, bytes.size()).data();
    backend->upload(bytes, memory);
    return static_cast<T*>(memory);
  }

  Matrix put(const std::vector<float>& values, Shape shape, Type type) {
    if (type == Type::Float32) return {put(values), shape.rows, shape.cols};
    std::vector<std::uint16_t> rounded(values.size());
    std::transform(values.begin(), values.end(), rounded.begin(), emulation::toBfloat16);
    return {put(rounded), shape.rows, shape.cols, shape.cols, type};
  }

  Matrix random(int rows, int cols, float limit = 1, Type type = Type::Float32) {
    std::vector<float> values(static_cast<std::size_t>(rows) * cols);
    for (float& value : values) value = std::uniform_real_distribution(-limit, limit)(random_);
    return put(values, {rows, cols}, type);
  }
  Matrix constant(int rows, int cols, float value, Type type = Type::Float32) {
    return put(std::vector(static_cast<std::size_t>(rows) * cols, value), {rows, cols}, type);
  }
  /// Allocates an output, and fills it with NaN.
  Matrix blank(int rows, int cols) { return constant(rows, cols, NAN); }

  /// These two create matrices in the test's precision.
  Matrix activations(int rows, int cols, float limit = 1) {
    return random(rows, cols, limit, GetParam().precision);
  }
  Matrix blankActivations(int rows, int cols) {
    return constant(rows, cols, NAN, GetParam().precision);
  }

  /// Rounds each width up as far as the test's precision requires.
  static int fitted(int cols) { return inBfloat16() ? roundUpTo(cols, 8) : cols; }
  static std::vector<Shape> fitted(std::vector<Shape> shapes) {
    for (Shape& shape : shapes) shape.cols = fitted(shape.cols);
    return shapes;
  }

  /// Downloads a matrix, without the gaps between its rows.
  Doubles get(const Matrix& matrix) {
    if (!stop.token().stopRequested()) backend->launch(FinishSums{});
    const std::size_t span = (matrix.rows - std::size_t{1}) * matrix.stride + matrix.cols;
    std::vector<std::byte> bytes(span * sizeOf(matrix.type));
    backend->download(matrix.data, bytes);
    const Matrix copy{bytes.data(), matrix.rows, matrix.cols, matrix.stride, matrix.type};
    Doubles values;
    for (int r = 0; r < copy.rows; ++r) {
      for (int c = 0; c < copy.cols; ++c) {
        values.push_back(copy.type == Type::Float32
                             ? copy.row(r)[c]
                             : emulation::fromBfloat16(copy.at<Bfloat16>(r, c)->bits));
      }
    }
    return values;
  }

  /// Compares values, and fails on NaN. The tolerance is relative for values above 1. Bfloat16 is
  /// allowed one extra rounding error.
  void expectNear(const Matrix& matrix, const Doubles& expected, double tolerance = 2e-5) {
    const Doubles actual = get(matrix);
    const double rounding = matrix.type == Type::Bfloat16 ? kRounding : 0;
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double size = std::abs(expected[i]);
      ASSERT_NEAR(actual[i], expected[i], tolerance * std::max(1.0, size) + rounding * size)
          << "element " << i << " of " << matrix.rows << " by " << matrix.cols;
    }
  }

  /// Checks that each row has been added to `sums`, which started as ones. A row may have been
  /// added before or after it was rounded.
  void expectSumsOfRows(const Matrix& sums, const Matrix& rows) {
    Doubles x = get(rows);
    const Doubles expected = addRows(x, Doubles(rows.cols, 1));
    for (double& value : x) value *= value;
    const Doubles squares = addRows(x, Doubles(rows.cols));
    const Doubles actual = get(sums);
    for (int c = 0; c < rows.cols; ++c) {
      ASSERT_NEAR(actual[c], expected[c],
                  2e-5 * std::max(1.0, std::abs(expected[c])) +
                      (rows.type == Type::Bfloat16 ? 3 * kRounding : 1e-6) * std::sqrt(squares[c]))
          << "column " << c << " of " << rows.rows << " by " << rows.cols;
    }
  }

  /// Compares with the gradient of `weights` · f(x), by central differences in double precision.
  /// `f` reads `x`, which is restored afterwards. A large `x` is compared along random directions,
  /// each of which includes every element.
  void expectGradient(const Doubles& gradient, const std::function<Doubles()>& f, Doubles& x,
                      const Doubles& weights, double tolerance = 2e-5) {
    constexpr double kStep = 1e-6;
    const bool large = x.size() > 500;
    const Doubles original = x;
    for (std::size_t round = 0; round < (large ? 4 : x.size()); ++round) {
      Doubles direction(x.size());
      direction[round] = 1;
      if (large) {
        for (double& part : direction) part = random_() % 2 == 0 ? 1 : -1;
      }
      double slope = 0;
      for (const double sign : {1, -1}) {
        for (std::size_t i = 0; i < x.size(); ++i) x[i] = original[i] + sign * kStep * direction[i];
        slope += sign * dot(f(), weights) / (2 * kStep);
      }
      x = original;
      const double scale = std::sqrt(large ? dot(gradient, gradient) : slope * slope);
      ASSERT_NEAR(dot(gradient, direction), slope, tolerance * std::max(1.0, scale))
          << "round " << round << " on " << x.size() << " elements";
    }
  }

  static double dot(const Doubles& a, const Doubles& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  /// Returns a dropout that starts in the middle of a block of random bits, unless the alignment of
  /// bfloat16 rows makes that impossible.
  static Dropout dropout(double rate, bool onRows = true) {
    return {{.seed = 7, .site = 3, .time = 5},
            Dropout::thresholdFor(rate),
            inBfloat16() && onRows ? 1000U : 1003U};
  }

  StopSource stop;
  std::unique_ptr<Backend> backend;

 private:
  std::deque<Buffer<std::byte>> buffers_;
  std::mt19937 random_{1};
};

}  // namespace fermata::kernels
