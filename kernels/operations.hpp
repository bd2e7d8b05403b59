#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "kernels/matrix.hpp"
#include "kernels/random.hpp"
#include "kernels/segments.hpp"

// All that a back end must be able to do. Pointers are to the back end's own memory. Activations
// have one row for each token: sentences lie end to end, with no padding. What an operation writes
// overlaps nothing else that it is given, unless it says so.
//
// The activations of one operation are all of one type, and its arithmetic is float32 in either. A
// row of bfloat16 starts on a multiple of 16 bytes, and has a multiple of 8 columns. Products,
// attention, `AddRows` and the operations on logits take any stride. The others take dense
// matrices.
namespace fermata::kernels {

struct Zero {
  template <class T>
  Zero(T* array, std::size_t size) : data(array), bytes(size * sizeof(T)) {}

  void* data;
  std::size_t bytes;
};

/// Uniform in ±`limit`, in float32.
struct FillUniform {
  Matrix out;
  float limit;
  RandomStream stream;
};

/// c = a × b, plus `bias` in each row, or plus what c held. If a and b are bfloat16, c may be
/// either.
struct Matmul {
  Matrix a, b, c;
  bool transposeA = false;
  bool transposeB = false;
  bool accumulate = false;
  const void* bias = nullptr;  ///< Of c's type. Not together with `accumulate`.

  int depth() const { return transposeA ? a.rows : a.cols; }
};

/// Two products, of which neither needs the other. Threads can then share them out whole.
struct MatmulPair {
  Matmul first, second;
};

/// sums += the sum of the rows of `in`. This is a column sum, and so is each `dBias`, `dScale` and
/// `dShift` below: a back end may put off the addition until `FinishSums`.
struct AddRows {
  Matrix in;
  float* sums;
};

/// Completes all column sums. Until then, only other column sums may touch what they add to.
struct FinishSums {};

/// *total += the sum of the elements, or of their squares.
struct AddTotal {
  const float* in;
  std::size_t size;
  bool squares;
  double* total;
};

/// Stands in for the token before a sentence's first, or for one that is dropped. It embeds as
/// zeros.
inline constexpr std::int32_t kNoToken = -1;

/// Replaces the tokens that `dropout` drops by `kNoToken`.
struct DropWords {
  std::int32_t* tokens;
  int size;
  Dropout dropout;
};

/// out[r] = dropout(scale × table[tokens[r]] + signals[positions[r]]). The two tables are as wide
/// as `out`.
struct Embed {
  const float* table;
  const std::int32_t* tokens;
  float scale;
  const float* signals;
  const std::int32_t* positions;
  Dropout dropout;
  Matrix out;
};

/// dTable[tokens[r]] += scale × dropout(dOut[r])
struct EmbedBackward {
  Embed forward;
  Matrix dOut;
  float* dTable;
  Segments rows;  ///< If the back end needs them.
  bool listsDroppedWords =
      false;  ///< Whether `DropWords` has changed the tokens since they were made.
};

/// out = dropout(in + bias) + addend. `out` may be `in`. It is its own backward pass.
struct DropAndAdd {
  Matrix in;
  const float* bias = nullptr;
  Dropout dropout;
  Matrix addend;  ///< May be null.
  Matrix out;

  bool isIdentity() const {
    return bias == nullptr && !dropout.active() && addend.data == nullptr && out.data == in.data;
  }
};

inline DropAndAdd copyOf(Matrix from, Matrix to) { return {.in = from, .out = to}; }

/// sum = residual + dropout(in + bias), and out = layerNorm(sum). A post-norm stack goes on from
/// `out`. A pre-norm stack goes on from `sum`, and `out` is the input of its next block.
struct AddAndNorm {
  static constexpr float kEpsilon = 1e-6F;

  struct alignas(8) Moments {
    float mean;
    float inverseSigma;  ///< 1 / √(variance + ε)
  };

  Matrix in;
  const float* bias = nullptr;
  Dropout dropout;
  Matrix residual;  ///< May be null.
  Matrix sum;       ///< May be `in`.
  const float* scale;
  const float* shift;
  Moments* moments;  ///< Written, for each row.
  Matrix out;

  DropAndAdd firstHalf() const { return {in, bias, dropout, residual, sum}; }
};

/// dSum = the norm's gradient + dResidual, and dIn = dropout(dSum). Adds to the three vectors.
struct AddAndNormBackward {
  AddAndNorm forward;
  Matrix dOut;
  Matrix dResidual;  ///< May be null. It is what reached `sum` directly, in a pre-norm stack.
  Matrix dSum;       ///< May be `dOut` or `dResidual`.
  Matrix dIn;        ///< May be null if there is no dropout, since it then equals `dSum`.
  float* dScale;
  float* dShift;
  float* dBias = nullptr;
  /// Marian's formula, which applies the scale after it takes out the row's means. It is exact only
  /// while all scales are equal.
  bool scaleLast = false;
};

enum class Activation { Relu, Swish };

/// out = dropout(activation(in + bias))
struct Activate {
  Activation activation;
  Matrix in;
  const float* bias;
  Dropout dropout;
  Matrix out;
};

/// Turns `gradient` from that of `out` into that of `in`, and adds its rows to `dBias`.
struct ActivateBackward {
  Activate forward;
  Matrix gradient;
  float* dBias;
};

/// Which rows attend to which. Each array has an entry for each sentence, and one for the end.
struct SequenceOffsets {
  int sentences = 0;
  int longest = 0;  ///< No sentence may have more queries or keys than this: they would be skipped.
  const std::int32_t* queryStarts = nullptr;
  const std::int32_t* keyStarts = nullptr;
  const std::int32_t* pairStarts = nullptr;  ///< The running sum of queries × keys.
  bool causal = false;
};

/// out = dropout(softmax(q × kᵀ / √(head width))) × v, for each sentence and head.
///
/// What it leaves for the backward pass depends on the type. In float32 that is the softmax. In
/// bfloat16 the softmax never reaches memory: it is computed again from q, k and `logSums`, as
/// anything else that needs a head's weights can do.
struct Attend {
  SequenceOffsets offsets;
  int heads;
  Matrix q, k, v;
  Dropout dropout;  ///< Its elements are ordered by sentence, head, query and key.
  Matrix out;

  float* weights = nullptr;  ///< Written in float32: the softmax, in the order of the dropout.
  float* scratch = nullptr;  ///< In float32, as large as `weights`.
  float* logSums = nullptr;  ///< Written in bfloat16: log₂ of each query's and head's divisor.
};

/// Sets `dQ`, `dK` and `dV`, and adds their rows to the biases' gradients.
struct AttendBackward {
  Attend forward;
  Matrix dOut;
  Matrix dQ, dK, dV;
  float *dBiasQ, *dBiasK, *dBiasV;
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

/// The `count` likeliest words of each row of float32, best first, and of equal ones the lowest
/// first. There must be that many besides `banned`, which may be `kNoToken`.
struct TopK {
  Matrix logits;
  std::int32_t banned;
  int count;
  RankedWord* out;
};

/// Writes each row's label-smoothed loss, replaces its logits by their gradient, and adds that to
/// `dBias`, which may be null.
struct CrossEntropy {
  Matrix logits;
  int vocabulary;  ///< Columns from here on are padding, and get a gradient of 0.
  const std::int32_t* labels;
  float smoothing;
  float* losses;
  float* dBias = nullptr;
};

/// Some weights, in two layouts. In the saved layout, which the optimizer's state shares, they are
/// consecutive. In the compute layout, of gradients and rounded weights, they are rows of a matrix.
/// All five numbers are multiples of 4.
struct alignas(16) WeightTile {
  static constexpr int kMostWeights = 1024;

  std::size_t saved;    ///< The offset of the first weight, in that layout.
  std::size_t compute;  ///< Likewise.
  int size, cols, stride;

  FERMATA_ELEMENT std::size_t computeOffsetOf(int weight) const {
    return compute + static_cast<std::size_t>(weight / cols) * stride + weight % cols;
  }
};

struct WeightTiles {
  const WeightTile* data;
  std::size_t count;
};

/// Writes `weights` into the compute layout, rounded as `Adam` rounds them.
struct RoundWeights {
  WeightTiles tiles;
  const float* weights;
  Bfloat16* rounded;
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
  WeightTiles tiles;
  const float* gradients;
  float* weights;
  float* moment1;
  float* moment2;
  float* average;     ///< May be null.
  Bfloat16* rounded;  ///< May be null. Written: the new weights.
  AdamFactors factors;
};

using Operation =
    std::variant<Zero, FillUniform, Matmul, MatmulPair, AddRows, FinishSums, AddTotal, DropWords,
                 Embed, EmbedBackward, DropAndAdd, AddAndNorm, AddAndNormBackward, Activate,
                 ActivateBackward, Attend, AttendBackward, AttendToHistory, TopK, CrossEntropy,
                 RoundWeights, Adam>;

}  // namespace fermata::kernels
