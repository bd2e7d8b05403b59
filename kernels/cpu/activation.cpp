#include "kernels/cpu/dropout.hpp"
#include "kernels/cpu/run.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/element.hpp"

namespace fermata::kernels::cpu {
namespace {

template <class Function>
FERMATA_ELEMENT void forEach(std::size_t size, Function function) {
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) function(i);
}

FERMATA_VECTORISED void activate(Activation activation, const float* in, float* out,
                                 std::size_t size) {
  switch (activation) {
    case Activation::Relu: return forEach(size, [=](std::size_t i) { out[i] = relu(in[i]); });
    case Activation::Swish: return forEach(size, [=](std::size_t i) { out[i] = swish(in[i]); });
  }
}

FERMATA_VECTORISED void multiplyBySlope(Activation activation, const float* in, float* gradient,
                                        std::size_t size) {
  switch (activation) {
    case Activation::Relu:
      return forEach(size, [=](std::size_t i) { gradient[i] *= reluSlope(in[i]); });
    case Activation::Swish:
      return forEach(size, [=](std::size_t i) { gradient[i] *= swishSlope(in[i]); });
  }
}

}  // namespace

void run(Team& team, const Activate& op) {
  team.forElements(op.in.size(), [&](std::size_t begin, std::size_t end) {
    float* out = op.out.data + begin;
    activate(op.activation, op.in.data + begin, out, end - begin);
    applyDropout(op.dropout, begin, end - begin, out, out);
  });
}

void run(Team& team, const ActivateBackward& op) {
  team.forElements(op.gradient.size(), [&](std::size_t begin, std::size_t end) {
    float* gradient = op.gradient.data + begin;
    applyDropout(op.forward.dropout, begin, end - begin, gradient, gradient);
    multiplyBySlope(op.forward.activation, op.forward.in.data + begin, gradient, end - begin);
  });
}

}  // namespace fermata::kernels::cpu
