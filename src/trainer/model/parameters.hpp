// This file owns the model's weights and gradients, and defines how they are laid out in memory.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::trainer {

enum class Initial { Zeros, Ones, Glorot, Embedding };

/// Says how a tensor is placed in the compute layout.
struct Placement {
  /// Whether an update's first product sets the gradient. Otherwise the gradient is zeroed first,
  /// and every operation adds to it.
  bool gradientIsSet = false;
  /// Tensors with the same name here are stored side by side as one matrix, in the order in which
  /// they were declared.
  std::string joinedAs;
  int paddedRows = 0;  ///< This and `paddedCols` are 0 if there is no padding.
  int paddedCols = 0;
};

/// A stretch of the compute layout. Both ends are multiples of `Parameters::kPadding`.
struct GradientRange {
  std::size_t begin = 0, end = 0;

  std::size_t size() const { return end - begin; }
};

struct Parameter {
  std::string name;
  kernels::Matrix value;     ///< The weights in float32, in the saved layout.
  kernels::Matrix operand;   ///< What products read: `value`, or its rounded and padded copy.
  kernels::Matrix gradient;  ///< It is float32, in the compute layout, and shaped like `operand`.
  Initial initial = Initial::Zeros;
  Placement placement;
  std::size_t offset = 0;  ///< The offset in the saved layout.
  std::size_t computeOffset = 0;
  GradientRange panel;  ///< It holds this tensor, those that are joined with it, and padding.
};

/// Holds a model's weights in one array, and its gradients in another.
///
/// The weights use the *saved layout*: tensors are sorted by name, and each is padded to 64 floats.
/// Marian's optimizer file has this layout, so state is saved without rearranging. The gradients
/// use the *compute layout*, which suits large products, and is the same on every device and in
/// either precision. In bfloat16, a rounded copy of the weights uses it too. That copy is never
/// saved.
class Parameters {
 public:
  static constexpr int kPadding = 64;

  /// Views a flat array as a matrix, for operations that need one. `size` must be a multiple of
  /// `kPadding`.
  static kernels::Matrix asMatrix(float* flat, std::size_t size) {
    return {flat, static_cast<int>(size / kPadding), kPadding};
  }

  /// `precision` is the type of the products' operands.
  Parameters(kernels::Backend& backend, kernels::Type precision)
      : backend_(backend), precision_(precision) {}

  /// Adds a tensor. Call it before `allocate`. Declaring a name again returns the same tensor with
  /// the new placement, which is how weights are tied. The reference stays valid.
  const Parameter& declare(const std::string& name, int rows, int cols, Initial initial,
                           const Placement& placement = {});
  /// Allocates the declared tensors. A model that only translates needs no gradients. Throws
  /// `Stopped`.
  void allocate(bool withGradients);
  /// Gives every weight its initial value. Throws `Stopped`.
  void initialise(std::uint64_t seed);
  /// Rounds the weights again if they have changed. Call it before each pass. Throws `Stopped`.
  void refreshOperands();

  /// Points each tensor's gradient into `array`, which is laid out like `gradients()` and has zeros
  /// as its padding. It then zeroes the gradients that no product sets.
  void beginGradients(float* array);

  /// Returns the number of tensors that have been declared so far.
  std::size_t declared() const { return declared_.size(); }
  /// Returns where the gradients that products set are, among the tensors that were declared from
  /// number `first` to before `end`. The range holds no other tensor, and may be empty.
  GradientRange setGradientsOf(std::size_t first, std::size_t end) const;

  const std::map<std::string, Parameter>& byName() const { return byName_; }
  kernels::Backend& backend() const { return backend_; }
  kernels::Type precision() const { return precision_; }

  /// Returns the number of floats in the saved layout, including padding.
  std::size_t size() const { return values_.size(); }
  const float* values() const { return values_.data(); }
  /// Returns the weights for writing. Don't write through the pointer once the next pass has begun.
  float* valuesToChange() {
    operandsAreStale_ = true;
    return values_.data();
  }

  /// Returns the number of floats in the compute layout, including padding, which stays zero.
  std::size_t gradientsSize() const { return gradients_.size(); }
  float* gradients() const { return gradients_.data(); }

  /// Fills in the arrays of `adam` that this object owns, and launches it.
  void update(kernels::Adam adam);

  /// While this object exists, the model reads other weights of the same layout, such as an
  /// average.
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
  const float* inUse_ = nullptr;  // This is `values()`, or the weights of a `Substitute`.
  bool operandsAreStale_ = true;
};

}  // namespace fermata::trainer
