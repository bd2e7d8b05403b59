// This file defines every operation that a back end must implement. Pointers refer to the back
// end's own memory. Activations have one row for each token, and sentences follow each other with
// no padding. An operation's outputs must not overlap its other arguments, unless it says so.
//
// All the activations of one operation have the same type, and its arithmetic is always float32. A
// bfloat16 row starts on a multiple of 16 bytes, and has a multiple of 8 columns. Products,
// attention, `AddRows` and the operations on logits accept any stride. The others need dense
// matrices.

#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "kernels/matrix.hpp"
#include "kernels/random.hpp"
#include "kernels/segments.hpp"

namespace fermata::kernels {

struct Zero {
  template <class T>
  Zero(T* array, std::size_t size) : data(array), bytes(size * sizeof(T)) {}

  void* data;
  std::size_t bytes;
};

/// Fills a float32 matrix with random numbers that are uniform in ±`limit`.
struct FillUniform {
  Matrix out;
  float limit;
  RandomStream stream;
};

/// c = a × b, plus `bias` in each row, or plus what c held. If a and b are bfloat16, c may be
/// bfloat16 or float32.
struct Matmul {
  Matrix a, b, c;
  bool transposeA = false;
  bool transposeB = false;
  bool accumulate = false;
  const void* bias = nullptr;  ///< It has the type of c, and can't be combined with `accumulate`.

  int depth() const { return transposeA ? a.rows : a.cols; }
};

/// Two independent products. Launching them together lets threads take whole products.
struct MatmulPair {
  Matmul first, second;
};

/// Adds the rows of `in` to `sums`. This is a column sum, and so is each `dBias`, `dScale` and
/// `dShift` below. A back end may defer a column sum until `FinishSums`.
struct AddRows {
  Matrix in;
  float* sums;
};

/// Completes all column sums. Until then, only other column sums may access their targets.
struct FinishSums {};

/// Adds the sum of the elements, or of their squares, to `*total`.
struct AddTotal {
  const float* in;
  std::size_t size;
  bool squares;
  double* total;
  bool ignoresStop = false;
};

/// Represents the token before the start of a sentence, or a dropped token. Its embedding is zero.
inline constexpr std::int32_t kNoToken = -1;

/// Replaces the tokens that `dropout` drops by `kNoToken`.
struct DropWords {
  std::int32_t* tokens;
  int size;
  Dropout dropout;
};

/// out[r] = dropout(scale × table[tokens[r]] + signals[positions[r]]), where `signals` holds the
/// position encodings. Both tables are as wide as `out`.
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
  Segments rows;  ///< This is set only if `Backend::needsSegments` is true.
  /// Whether `DropWords` has changed the tokens since `rows` was made.
  bool listsDroppedWords = false;
};

/// out = dropout(in + bias) + addend. `out` may be `in`. The backward pass uses this operation too.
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
inline DropAndAdd sumInto(Matrix sum, Matrix addend) {
  return {.in = sum, .addend = addend, .out = sum};
}

/// sum = residual + dropout(in + bias), and out = layerNorm(sum). A post-norm stack continues from
/// `out`. A pre-norm stack continues from `sum`, and `out` is the input of its next block.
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
  Moments* moments;  ///< An output, with one entry for each row.
  Matrix out;

  DropAndAdd firstHalf() const { return {in, bias, dropout, residual, sum}; }
};

/// dSum = the norm's gradient + dResidual, and dIn = dropout(dSum). The operation also adds to
/// `dScale`, `dShift` and `dBias`.
struct AddAndNormBackward {
  AddAndNorm forward;
  Matrix dOut;
  Matrix dResidual;  ///< The gradient that reaches `sum` directly in a pre-norm stack, or null.
  Matrix dSum;       ///< May be `dOut` or `dResidual`.
  Matrix dIn;        ///< May be null if there is no dropout, since it then equals `dSum`.
  float* dScale;
  float* dShift;
  float* dBias = nullptr;
  /// Selects Marian's formula, which applies the scale after subtracting the row's means. That
  /// formula is exact only while all scales are equal.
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

/// Replaces the gradient of `out`, in `gradient`, by that of `in`, and adds its rows to `dBias`.
struct ActivateBackward {
  Activate forward;
  Matrix gradient;
  float* dBias;
};

/// Says which rows attend to which. Each array has an entry for each sentence, and one for the end.
struct SequenceOffsets {
  int sentences = 0;
  /// The maximum number of queries or keys in a sentence. Any beyond this would be skipped.
  int longest = 0;
  const std::int32_t* queryStarts = nullptr;
  const std::int32_t* keyStarts = nullptr;
  const std::int32_t* pairStarts = nullptr;  ///< The running sum of queries × keys.
  bool causal = false;
};

/// out = dropout(softmax(q × kᵀ / √(head width))) × v, for each sentence and head.
///
/// What is kept for the backward pass depends on the type. In float32, the softmax is kept. In
/// bfloat16 the softmax is never written to memory, and is recomputed from q, k and `logSums`. Any
/// other code that needs a head's weights can recompute them in the same way.
struct Attend {
  SequenceOffsets offsets;
  int heads;
  Matrix q, k, v;
  Dropout dropout;  ///< Its elements are ordered by sentence, head, query and key.
  Matrix out;

  float* weights = nullptr;  ///< An output for float32: the softmax, in the order of the dropout.
  float* scratch = nullptr;  ///< Temporary memory for float32, as large as `weights`.
  /// An output for bfloat16: log₂ of the softmax's denominator, for each query and head.
  float* logSums = nullptr;
};

/// Sets `dQ`, `dK` and `dV`, and adds their rows to the biases' gradients.
struct AttendBackward {
  Attend forward;
  Matrix dOut;
  Matrix dQ, dK, dV;
  float *dBiasQ, *dBiasK, *dBiasV;
};

/// Writes the softmax of an attention's first head, without dropout, ordered by sentence, query and
/// key. That head is the one that word alignments are read from, and that they guide.
struct HeadWeights {
  Attend attend;  ///< Only its offsets, heads, queries and keys are used. It must not be causal.
  float* out;
};

/// The source positions that each target token is aligned to.
struct AlignmentLinks {
  const std::int32_t* starts = nullptr;  ///< The first link of each query, and then their number.
  const std::int32_t* keys = nullptr;    ///< The position of each link's key in its sentence.
};

/// Writes each query's loss, which is `weight` × the mean of −log(p + ε) over its links. It adds
/// the loss's gradient to the first head's columns of `dQ` and `dK`.
struct AlignmentLoss {
  static constexpr float kLogEpsilon = 1e-6F;

  HeadWeights forward;  ///< Its output is overwritten.
  AlignmentLinks links;
  float weight;
  float* losses;
  Matrix dQ, dK;
  /// An output in float32: what was added to `dQ`, for the bias's gradient. The keys' bias has no
  /// effect on a softmax.
  Matrix addedToDQ;
};

/// The recurrence of a simpler simple recurrent unit. `in` has x beside f. Along each sentence,
/// cell = g × (the cell before) + (1 − g) × x, where g = sigmoid(f + bias), and out = relu(cell).
struct Ssru {
  int sentences;
  /// The first row of each sentence, and then the number of rows. In a search it is null: each row
  /// is then the newest position of a hypothesis, which `history` continues.
  const std::int32_t* starts;
  Matrix in;
  const float* bias;
  Matrix cells;  ///< An output in float32.
  Matrix out;
  const std::int32_t* history = nullptr;  ///< As in `AttendToHistory`. It lists rows of `past`.
  int length = 0;
  Matrix past;  ///< The cells of a search's earlier steps.
};

/// Sets `dIn`, which is laid out like `in`, and adds the rows of its second half to `dBias`.
struct SsruBackward {
  Ssru forward;
  Matrix dOut;
  Matrix dIn;
  float* dBias;
};

/// Computes attention for one new position of each hypothesis. Row r of `q` attends to the rows of
/// `k` and `v` that row r of `history` lists, so hypotheses share a prefix without copying it.
struct AttendToHistory {
  int heads;
  Matrix q, k, v;
  const std::int32_t* history;
  int length;      ///< The length of each row of `history`.
  float* scratch;  ///< Temporary memory for rows × heads × length floats.
  Matrix out;
};

struct RankedWord {
  std::int32_t word;
  float logProbability;
};

/// The words that a search may not choose. There are few of them.
struct BannedWords {
  const std::int32_t* words = nullptr;
  int count = 0;

  FERMATA_ELEMENT bool has(std::int32_t word) const {
    for (int i = 0; i < count; ++i) {
      if (words[i] == word) return true;
    }
    return false;
  }
};

/// Finds the `count` likeliest words in each row of float32 logits, best first. Ties go to the
/// lowest id. There must be at least `count` words that aren't banned.
struct TopK {
  Matrix logits;
  BannedWords banned;
  int count;
  RankedWord* out;
  bool normalise = true;  ///< If it is false, the logits are reported as the log probabilities.
  Matrix order;           ///< If it isn't null, the words are ranked by these numbers instead.
};

/// Sets `total` to `weight` × the log-softmax of each row of float32 logits, or adds that to it.
/// This joins the models of an ensemble.
struct AddLogSoftmax {
  Matrix logits;
  float weight;
  bool normalise;  ///< If it is false, the logits are taken as they are.
  bool accumulate;
  Matrix total;
};

/// out = logits / temperature + Gumbel noise, in float32. The largest element of a row is then a
/// sample from the softmax at that temperature.
struct AddGumbelNoise {
  Matrix logits;
  float temperature;
  const RandomStream* streams;  ///< There is one for each row.
  Matrix out;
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
  const float* weights = nullptr;  ///< Unless it is null, each row's loss is multiplied by these.
};

/// Locates a group of weights in two layouts. In the saved layout, which the optimizer's state also
/// uses, they are consecutive. In the compute layout, which gradients and rounded weights use, they
/// are rows of a matrix. All five numbers are multiples of 4.
struct alignas(16) WeightTile {
  static constexpr int kMaxWeights = 1024;

  std::size_t saved;    ///< The offset of the first weight in the saved layout.
  std::size_t compute;  ///< The offset of the first weight in the compute layout.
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
  float gradientScale;  ///< This factor implements gradient clipping.
  float learningRate;
  float beta1, beta2, epsilon;
  float correction1, correction2;  ///< The bias corrections, 1 − βᵗ.
  float averaging;                 ///< average += averaging × (weights − average)
};

/// Updates all the weights. Without moments, the update is that of plain gradient descent.
struct Adam {
  WeightTiles tiles;
  const float* gradients;
  float* weights;
  float* moment1;  ///< Both may be null.
  float* moment2;
  float* average;     ///< May be null.
  Bfloat16* rounded;  ///< Receives the new weights, rounded. May be null.
  AdamFactors factors;
};

/// A part of a tensor in the saved layout.
struct QuantizedPiece {
  static constexpr int kMaxPieceSize = 1 << 14;

  std::size_t begin;
  int size;
  int firstPiece, pieces;  ///< The pieces of the same tensor.
};

/// Adds `residuals` to the weights, and rounds each to a multiple of 1 / `levels` of the largest
/// magnitude in its tensor. The rounding errors are the new residuals.
struct Quantize {
  const QuantizedPiece* pieces;
  std::size_t count;
  float levels;
  float* weights;
  float* residuals;
  float* largest;  ///< Temporary memory for one float for each piece.
};

/// These operations are the second half of a step, and the only ones that a stop doesn't interrupt.
template <class Op>
bool ignoresStop(const Op& /*op*/) {
  return std::is_same_v<Op, Adam> || std::is_same_v<Op, Quantize>;
}
inline bool ignoresStop(const AddTotal& op) { return op.ignoresStop; }

using Operation =
    std::variant<Zero, FillUniform, Matmul, MatmulPair, AddRows, FinishSums, AddTotal, DropWords,
                 Embed, EmbedBackward, DropAndAdd, AddAndNorm, AddAndNormBackward, Activate,
                 ActivateBackward, Attend, AttendBackward, HeadWeights, AlignmentLoss, Ssru,
                 SsruBackward, AttendToHistory, TopK, AddLogSoftmax, AddGumbelNoise, CrossEntropy,
                 RoundWeights, Adam, Quantize>;

}  // namespace fermata::kernels
