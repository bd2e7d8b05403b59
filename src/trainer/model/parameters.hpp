#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "kernels/backend.hpp"

namespace fermata::trainer {

enum class Initial { Zeros, Ones, Glorot, Embedding };

struct Parameter {
  kernels::Matrix value;
  kernels::Matrix gradient;
  Initial initial = Initial::Zeros;
  std::size_t offset = 0;  ///< In the flat arrays.
};

/// All weights in one array, and all gradients in another. The layout is that of Marian's optimizer
/// file, so that state is saved as it lies: tensors sorted by name, each padded to 64 floats.
class Parameters {
 public:
  static constexpr std::size_t kPadding = 64;

  /// A stretch of whole paddings of a flat array, for operations that take matrices.
  static kernels::Matrix asMatrix(float* flat, std::size_t size) {
    return {flat, static_cast<int>(size / kPadding), static_cast<int>(kPadding)};
  }

  explicit Parameters(kernels::Backend& backend) : backend_(backend) {}

  /// Before `allocate`. Declaring a name again gives the same tensor, which is how weights are
  /// tied. The reference stays valid.
  const Parameter& declare(const std::string& name, int rows, int cols, Initial initial);
  /// A model that only translates has no gradients.
  void allocate(bool withGradients);
  /// Sets every weight. Throws `Stopped`.
  void initialise(std::uint64_t seed);

  /// Zeroes all but those that an update's first slice sets: the matrices of `Linear`, which are
  /// the ones that start as `Glorot`.
  void clearSummedGradients();

  const std::map<std::string, Parameter>& byName() const { return byName_; }
  kernels::Backend& backend() const { return backend_; }
  /// With padding.
  std::size_t size() const { return values_.size(); }
  float* values() const { return values_.data(); }
  float* gradients() const { return gradients_.data(); }

  /// While it lives, the model reads other weights of the same layout, such as an average.
  class Substitute {
   public:
    Substitute(Parameters& parameters, float* weights) : parameters_(parameters) {
      parameters_.pointAt(weights);
    }
    Substitute(const Substitute&) = delete;
    Substitute& operator=(const Substitute&) = delete;
    ~Substitute() { parameters_.pointAt(parameters_.values()); }

   private:
    Parameters& parameters_;
  };

 private:
  void pointAt(float* weights);

  kernels::Backend& backend_;
  std::map<std::string, Parameter> byName_;
  kernels::Buffer<float> values_;
  kernels::Buffer<float> gradients_;
};

}  // namespace fermata::trainer
