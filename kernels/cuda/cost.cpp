#include "kernels/cuda/cost.hpp"

#include <algorithm>

namespace fermata::kernels::cuda {
namespace {

double bytesOf(const Matrix& matrix) { return static_cast<double>(matrix.bytes()); }
double floatBytes(std::size_t count) { return static_cast<double>(count * sizeof(float)); }
double weightsIn(const WeightTiles& tiles) {
  return static_cast<double>(tiles.count) * WeightTile::kMaxWeights;
}

/// Counts the arithmetic of `products` dot products for each pair of a query and a key. The host
/// doesn't know the sentence lengths, so this uses their mean.
double attentionFlops(const Attend& op, int products) {
  return 2.0 * products * static_cast<double>(op.q.size()) * op.k.rows /
         std::max(op.offsets.sentences, 1);
}

struct CostOf {
  Cost operator()(const Zero& op) const { return {"fills", static_cast<double>(op.bytes)}; }
  Cost operator()(const FillUniform& op) const { return {"fills", bytesOf(op.out)}; }
  Cost operator()(const Matmul& op) const {
    const bool copiesBias = op.bias != nullptr && op.c.type == Type::Float32;
    return {"products", copiesBias ? bytesOf(op.c) : 0,
            2.0 * static_cast<double>(op.c.size()) * op.depth(), op.a.type};
  }
  Cost operator()(const MatmulPair& op) const {
    const Cost first = (*this)(op.first);
    const Cost second = (*this)(op.second);
    return {first.family, first.bytes + second.bytes, first.flops + second.flops, first.type};
  }
  Cost operator()(const AddRows& op) const { return {"column sums", bytesOf(op.in)}; }
  Cost operator()(const FinishSums& /*op*/) const { return {"column sums"}; }
  Cost operator()(const AddTotal& op) const { return {"totals", floatBytes(op.size)}; }
  Cost operator()(const DropWords& op) const { return {"embedding", floatBytes(op.size)}; }
  Cost operator()(const Embed& op) const {
    return {"embedding", floatBytes(op.out.size()) + bytesOf(op.out)};
  }
  Cost operator()(const EmbedBackward& op) const {
    return {"embedding", bytesOf(op.dOut) + 2 * floatBytes(op.dOut.cols) * op.rows.segmentCount};
  }
  Cost operator()(const DropAndAdd& op) const {
    return {"dropout and residual", 2 * bytesOf(op.in) + bytesOf(op.addend)};
  }
  Cost operator()(const AddAndNorm& op) const {
    return {"norm forward", 3 * bytesOf(op.in) + bytesOf(op.residual)};
  }
  Cost operator()(const AddAndNormBackward& op) const {
    return {"norm backward", 3 * bytesOf(op.dOut) + bytesOf(op.dResidual) + bytesOf(op.dIn)};
  }
  Cost operator()(const Activate& op) const { return {"activation forward", 2 * bytesOf(op.in)}; }
  Cost operator()(const ActivateBackward& op) const {
    return {"activation backward", 3 * bytesOf(op.gradient)};
  }
  Cost operator()(const Attend& op) const {
    return {"attention forward", 2 * (bytesOf(op.q) + bytesOf(op.k)), attentionFlops(op, 2),
            op.q.type};
  }
  Cost operator()(const AttendBackward& op) const {
    return {"attention backward", 4 * (bytesOf(op.dQ) + bytesOf(op.dK)),
            attentionFlops(op.forward, 4), op.dQ.type};
  }
  Cost operator()(const HeadWeights& op) const {
    const Attend& attend = op.attend;
    return {"alignment", (bytesOf(attend.q) + bytesOf(attend.k)) / attend.heads,
            attentionFlops(attend, 1) / attend.heads};
  }
  Cost operator()(const AlignmentLoss& op) const {
    const Cost forward = (*this)(op.forward);
    return {forward.family, 4 * forward.bytes, 2 * forward.flops};
  }
  Cost operator()(const Ssru& op) const {
    return {"SSRU forward", 3 * bytesOf(op.out) + bytesOf(op.cells)};
  }
  Cost operator()(const SsruBackward& op) const {
    return {"SSRU backward", 6 * bytesOf(op.dOut) + bytesOf(op.forward.cells)};
  }
  Cost operator()(const AddLogSoftmax& op) const { return {"search", 3 * bytesOf(op.logits)}; }
  Cost operator()(const AddGumbelNoise& op) const { return {"search", 2 * bytesOf(op.logits)}; }
  Cost operator()(const Quantize& op) const {
    return {"quantisation", 6 * floatBytes(op.count * QuantizedPiece::kMaxPieceSize)};
  }
  Cost operator()(const AttendToHistory& op) const {
    return {"search", 2 * bytesOf(op.q) * (op.length + 1)};
  }
  Cost operator()(const TopK& op) const { return {"search", bytesOf(op.logits) * (op.count + 2)}; }
  Cost operator()(const CrossEntropy& op) const { return {"loss", 2 * bytesOf(op.logits)}; }
  Cost operator()(const RoundWeights& op) const { return {"Adam", 6 * weightsIn(op.tiles)}; }
  Cost operator()(const Adam& op) const {
    const int each = (op.moment1 != nullptr ? 28 : 12) + (op.average != nullptr ? 8 : 0) +
                     (op.rounded != nullptr ? 2 : 0);
    return {"Adam", each * weightsIn(op.tiles)};
  }
};

}  // namespace

Cost costOf(const Operation& operation) { return std::visit(CostOf{}, operation); }

std::chrono::nanoseconds estimateTime(const Cost& cost, int multiprocessors) {
  // These rates are for one multiprocessor in one nanosecond. According to their data sheets, GPUs
  // from the T4 to the H100 are within a factor of three of them.
  constexpr double kBytesMoved = 15;
  constexpr double kFloat32Flops = 300;
  constexpr double kBfloat16Flops = 3000;
  constexpr double kLaunchNanoseconds = 3000;

  const double arithmetic =
      cost.flops / (cost.type == Type::Float32 ? kFloat32Flops : kBfloat16Flops);
  const double work = std::max(cost.bytes / kBytesMoved, arithmetic) / multiprocessors;
  return std::chrono::nanoseconds(static_cast<std::int64_t>(kLaunchNanoseconds + work));
}

}  // namespace fermata::kernels::cuda
