// This file computes the feed-forward layer's bias, activation and dropout in one pass, and their
// gradients in another.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/dropout.cuh"
#include "kernels/cuda/patches.cuh"
#include "kernels/element.hpp"

namespace fermata::kernels::cuda {
namespace {

using Forward = Patch<1>;
using Backward = Patch<2>;

/// Computes the sigmoid with the GPU's fast approximations, which are accurate to two units in the
/// last place.
FERMATA_DEVICE float quickSigmoid(float x) { return __fdividef(1.0F, 1 + exp2f(-kLog2E * x)); }

struct Relu {
  static FERMATA_DEVICE float value(float x) { return relu(x); }
  static FERMATA_DEVICE float slope(float x) { return reluSlope(x); }
};

struct Swish {
  static FERMATA_DEVICE float value(float x) { return x * quickSigmoid(x); }
  static FERMATA_DEVICE float slope(float x) {
    const float gate = quickSigmoid(x);
    return gate * (1 + x * (1 - gate));
  }
};

template <class T, class Function>
FERMATA_KERNEL(kThreads)
activate(Activate op) {
  const int col = Forward::column();
  if (col >= op.in.cols) return;
  const Vec8 bias = loadVector<T>(op.bias, col, op.in.cols);
  Forward::forRows(
      op.in.rows, [&](int row) { return load(Place<T>(op.in, row, col)); },
      [&](int row, const Packed<T>& in) {
        Vec8 x = unpack(in);
#pragma unroll
        for (int i = 0; i < 8; ++i) x[i] = Function::value(x[i] + bias[i]);
        store(Place<T>(op.out, row, col), pack<T>(dropped<T>(op.dropout, row, col, op.in.cols, x)));
      });
}

template <class T, class Function>
FERMATA_KERNEL(kThreads, kRagged<T> ? 1 : 2)
activateBackward(Activate op, Matrix gradient, PartialSums sums) {
  struct Fetched {
    Packed<T> in, gradient;
  };
  const Matrix& in = op.in;
  const int col = Backward::column();
  Vec8 dBias;
  if (col < in.cols) {
    const Vec8 bias = loadVector<T>(op.bias, col, in.cols);
    Backward::forRows(
        in.rows,
        [&](int row) {
          return Fetched{load(Place<T>(in, row, col)), load(Place<T>(gradient, row, col))};
        },
        [&](int row, const Fetched& fetched) {
          const Vec8 x = unpack(fetched.in);
          Vec8 d = dropped<T>(op.dropout, row, col, in.cols, unpack(fetched.gradient));
#pragma unroll
          for (int i = 0; i < 8; ++i) d[i] *= Function::slope(x[i] + bias[i]);
          store(Place<T>(gradient, row, col), pack<T>(d));
          dBias += d;
        });
  }
  if (sums.target != nullptr) writePartial(sums, Backward::part(), Backward::firstColumn(), dBias);
}

Activate rowsOf(const Activate& op, int first, int count) {
  return {op.activation, op.in.rowRange(first, count), op.bias,
          op.dropout.after(static_cast<std::uint64_t>(first) * op.in.cols),
          op.out.rowRange(first, count)};
}

}  // namespace

void run(Queue& queue, const Activate& op) {
  withTypeOf(op.in, [&]<class T>(T) {
    const auto kernel = op.activation == Activation::Relu ? activate<T, Relu> : activate<T, Swish>;
    Forward::forGrids(op.in.rows, [&](int first, int count) {
      const Activate some = rowsOf(op, first, count);
      launch(queue, kernel, Forward::shapeFor(some.in), some);
    });
  });
}

void run(Queue& queue, const ActivateBackward& op) {
  withTypeOf(op.gradient, [&]<class T>(T) {
    const auto kernel = op.forward.activation == Activation::Relu ? activateBackward<T, Relu>
                                                                  : activateBackward<T, Swish>;
    Backward::forGrids(op.gradient.rows, [&](int first, int count) {
      const Matrix gradient = op.gradient.rowRange(first, count);
      const LaunchShape shape = Backward::shapeFor(gradient);
      const PartialSums sums = newPartials(queue, shape.grid.y, gradient.cols, op.dBias);
      launch(queue, kernel, shape, rowsOf(op.forward, first, count), gradient, sums);
      deferSums(queue, {sums});
    });
  });
}

}  // namespace fermata::kernels::cuda
