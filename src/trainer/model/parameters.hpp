#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::trainer {

enum class Initial { Zeros, Ones, Glorot, Embedding };

/// How a tensor lies in the compute layout.
struct Placement {
  /// Whether an update's first product sets the gradient. Otherwise all add to it, from zero.
  bool gradientIsSet = false;
  /// Tensors with one name here lie side by side as one matrix, in the order of their declarations.
  std::string joinedAs;
  int paddedRows = 0;  ///< These two are 0 for no padding.
  int paddedCols = 0;
};

struct Parameter {
  std::string name;
  kernels::Matrix value;     ///< In float32, in the saved layout.
  kernels::Matrix operand;   ///< For products: `value`, or its rounded copy with the padding.
  kernels::Matrix gradient;  ///< In float32, in the compute layout, and shaped like `operand`.
  Initial initial = Initial::Zeros;
  Placement placement;
  std::size_t offset = 0;  ///< In the saved layout.
};

/// A model's weights and gradients, each in one array.
///
/// The weights have the *saved layout*, that of Marian's optimizer file, so that state is saved as
/// it lies: tensors sorted by name, each padded to 64 floats. The gradients have the *compute
/// layout*, which suits large products, and is the same on every device and in either precision. In
/// bfloat16, a rounded copy of the weights has it too. That copy is no part of the state.
class Parameters {
 public:
  static constexpr int kPadding = 64;

  /// A stretch of whole paddings of a flat array, for operations that take matrices.
  static kernels::Matrix asMatrix(float* flat, std::size_t size) {
    return {flat, static_cast<int>(size / kPadding), kPadding};
  }

  /// `precision` is the type of the products' operands.
  Parameters(kernels::Backend& backend, kernels::Type precision)
      : backend_(backend), precision_(precision) {}

  /// Before `allocate`. Declaring a name again gives the same tensor, with the new placement, which
  /// is how weights are tied. The reference stays valid.
  const Parameter& declare(const std::string& name, int rows, int cols, Initial initial,
                           const Placement& placement = {});
  /// A model that only translates has no gradients. These three throw `Stopped`.
  void allocate(bool withGradients);
  /// Sets every weight.
  void initialise(std::uint64_t seed);
  /// Comes before each pass, and rounds the weights again if they have changed.
  void refreshOperands();

  /// Zeroes the gradients that no product sets.
  void clearSummedGradients();

  const std::map<std::string, Parameter>& byName() const { return byName_; }
  kernels::Backend& backend() const { return backend_; }
  kernels::Type precision() const { return precision_; }

  /// In the saved layout, with padding.
  std::size_t size() const { return values_.size(); }
  const float* values() const { return values_.data(); }
  /// For writing, up to the next pass.
  float* valuesToChange() {
    operandsAreStale_ = true;
    return values_.data();
  }

  /// In the compute layout, whose padding stays zero.
  std::size_t gradientsSize() const { return gradients_.size(); }
  float* gradients() const { return gradients_.data(); }

  /// Completes `adam` with the arrays that this owns, and launches it.
  void update(kernels::Adam adam);

  /// While it lives, the model reads other weights of the same layout, such as an average.
  class Substitute {
   public:
    Substitute(Parameters& parameters, const float* weights) : parameters_(parameters) {
      parameters_.pointAt(weights);
    }
    Substitute(const Substitute&) = delete;
    Substitute& operator=(const Substitute&) = delete;
    ~Substitute() { parameters_.pointAt(parameters_.values()); }

   private:
    Parameters& parameters_;
  };

 private:
  void pointAt(const float* weights);
  kernels::WeightTiles tiles() const { return {tiles_.data(), tiles_.size()}; }

  kernels::Backend& backend_;
  kernels::Type precision_;
  std::map<std::string, Parameter> byName_;
  std::vector<Parameter*> declared_;
  kernels::Buffer<float> values_;
  kernels::Buffer<float> gradients_;
  std::size_t summedSize_ = 0;  // The gradients that no product sets come first.
  kernels::Buffer<kernels::Bfloat16> rounded_;
  kernels::Buffer<kernels::WeightTile> tiles_;
  const float* inUse_ = nullptr;  // `values()`, or a substitute.
  bool operandsAreStale_ = true;
};

}  // namespace fermata::trainer
