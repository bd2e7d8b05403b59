#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "kernels/random.hpp"

// All that a back end must be able to do. Pointers are to the back end's own memory. Matrices are
// row-major and dense, with one row for each token: sentences lie end to end, with no padding.
// What an operation writes overlaps nothing else that it is given, unless it says so.
namespace fermata::kernels {

struct Matrix {
  float* data = nullptr;
  int rows = 0;
  int cols = 0;

  FERMATA_ELEMENT std::size_t size() const { return static_cast<std::size_t>(rows) * cols; }
  FERMATA_ELEMENT float* row(int index) const {
    return data + static_cast<std::size_t>(index) * cols;
  }
  Matrix rowRange(int first, int count) const { return {row(first), count, cols}; }
};

struct Zero {
  float* data;
  std::size_t size;
};

/// Uniform in ±`limit`.
struct FillUniform {
  Matrix out;
  float limit;
  RandomStream stream;
};

/// c = a × b, plus `bias` in each row, or plus what c held.
struct Matmul {
  Matrix a, b, c;
  bool transposeA = false;
  bool transposeB = false;
  bool accumulate = false;
  const float* bias = nullptr;  ///< Not together with `accumulate`.
};

/// Two products, of which neither needs the other. Threads can then share them out whole.
struct MatmulPair {
  Matmul first, second;
};

/// sums += the sum of the rows of `in`.
struct AddRows {
  Matrix in;
  float* sums;
};

/// *total += the sum of the elements, or of their squares.
struct AddTotal {
  const float* in;
  std::size_t size;
  bool squares;
  double* total;
};

/// Stands in for the token before a sentence's first, and embeds as zeros.
inline constexpr std::int32_t kNoToken = -1;

/// out[r] = scale × table[tokens[r]] + signals[positions[r]]
struct Embed {
  Matrix table;
  const std::int32_t* tokens;
  float scale;
  Matrix signals;
  const std::int32_t* positions;
  Matrix out;
};

/// dTable[tokens[r]] += scale × dOut[r]
struct EmbedBackward {
  Matrix dOut;
  const std::int32_t* tokens;
  float scale;
  Matrix dTable;
};

/// out = dropout(in) + addend, which may be null. `out` may be `in`. It is its own backward pass.
struct DropAndAdd {
  Matrix in;
  Dropout dropout;
  const float* addend;
  Matrix out;
};

inline DropAndAdd copyOf(Matrix from, Matrix to) { return {.in = from, .out = to}; }

struct LayerNorm {
  static constexpr float kEpsilon = 1e-6F;

  Matrix in;
  const float* scale;
  const float* bias;
  Matrix moments;  ///< Written: for each row, its mean and 1 / √(variance + ε).
  Matrix out;
};

/// Sets `dIn`, and adds to `dScale` and `dBias`.
struct LayerNormBackward {
  LayerNorm forward;
  Matrix dOut;
  Matrix dIn;
  float* dScale;
  float* dBias;
  /// Marian's formula, which applies the scale after it takes out the row's means. It is exact only
  /// while all scales are equal.
  bool scaleLast = false;
};

enum class Activation { Relu, Swish };

/// out = dropout(activation(in))
struct Activate {
  Activation activation;
  Matrix in;
  Dropout dropout;
  Matrix out;
};

/// Turns `gradient` from that of `out` into that of `in`.
struct ActivateBackward {
  Activate forward;
  Matrix gradient;
};

/// Which rows attend to which. Each array has an entry for each sentence, and one for the end.
struct Pairing {
  int sentences = 0;
  const std::int32_t* queryStarts = nullptr;
  const std::int32_t* keyStarts = nullptr;
  const std::int32_t* pairStarts = nullptr;  ///< The running sum of queries × keys.
  bool causal = false;
};

/// out = dropout(softmax(q × kᵀ / √(head width))) × v, for each sentence and head.
struct Attend {
  Pairing pairing;
  int heads;
  Matrix q, k, v;
  Dropout dropout;  ///< Its elements are those of `weights`.
  float* weights;   ///< Written: the softmax, ordered by sentence, head, query and key.
  float* scratch;   ///< As large as `weights`.
  Matrix out;
};

/// Sets `dQ`, `dK` and `dV`.
struct AttendBackward {
  Attend forward;
  Matrix dOut;
  Matrix dQ, dK, dV;
};

/// Attention for one new position of each hypothesis. Row r of `q` attends to the rows of `k` and
/// `v` that row r of `history` lists, so hypotheses share a past without copying it.
struct AttendToHistory {
  int heads;
  Matrix q, k, v;
  const std::int32_t* history;
  int length;      ///< Of each row of `history`.
  float* scratch;  ///< For rows × heads × length.
  Matrix out;
};

struct RankedWord {
  std::int32_t word;
  float logProbability;
};

/// The `count` likeliest words of each row, best first, and of equal ones the lowest first. There
/// must be that many besides `banned`, which may be `kNoToken`.
struct RankWords {
  Matrix logits;
  std::int32_t banned;
  int count;
  RankedWord* out;
};

/// Writes each row's label-smoothed loss, and replaces its logits by their gradient.
struct CrossEntropy {
  Matrix logits;
  const std::int32_t* labels;
  float smoothing;
  float* losses;
};

struct AdamFactors {
  float gradientScale;  ///< For clipping.
  float learningRate;
  float beta1, beta2, epsilon;
  float correction1, correction2;  ///< 1 − βᵗ.
  float averaging;                 ///< average += averaging × (weights − average)
};

/// The whole second half of a step, and so the one operation that a stop doesn't interrupt.
struct Adam {
  std::size_t size;
  const float* gradients;
  float* weights;
  float* moment1;
  float* moment2;
  float* average;  ///< May be null.
  AdamFactors factors;
};

using Operation =
    std::variant<Zero, FillUniform, Matmul, MatmulPair, AddRows, AddTotal, Embed, EmbedBackward,
                 DropAndAdd, LayerNorm, LayerNormBackward, Activate, ActivateBackward, Attend,
                 AttendBackward, AttendToHistory, RankWords, CrossEntropy, Adam>;

}  // namespace fermata::kernels
