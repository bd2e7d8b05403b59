#include "trainer/marian/tensor_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "trainer/formats/finite_check.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

const std::string kDescription = "special:model.yml";
const std::string kMoment1 = "adam_mt";
const std::string kMoment2 = "adam_vt";
const std::string kCorrections = "adam_denoms";
const std::string kWeights = "master_parameters";
const std::string kAverage = "exp_smoothing";
const std::string kResiduals = "quantize_residuals";

const ArraySpec kCorrectionsSpec{"<f8", {1, 2}};

/// Marian lets the user choose these options, and Fermata doesn't. Marian and the tools around it
/// expect to find them in the file.
constexpr const char* kFixedOptions = R"(type: transformer
output-omit-bias: false
right-left: false
transformer-decoder-ffn-depth: 0
transformer-disable-position-embeddings: false
transformer-ffn-depth: 2
transformer-no-affine: false
transformer-no-bias: false
transformer-no-projection: false
transformer-train-position-embeddings: false
)";

/// These options mean nothing to this model, but Hugging Face's converter requires them.
constexpr const char* kOptionsForConverters = R"(dec-cell-base-depth: 2
dec-cell-high-depth: 1
layer-normalization: false
transformer-aan-depth: 2
transformer-aan-nogate: false
ulr-dim-emb: 0
)";

void addFloats(NpzWriter& file, kernels::Backend& backend, const std::string& name,
               const float* data, std::uint64_t rows, std::uint64_t cols,
               FileContent::Inspector inspect = {}) {
  file.add(name, floatMatrix(rows, cols), std::as_bytes(std::span(data, rows * cols)),
           backend.deviceMemory(), std::move(inspect));
}

void readFloats(NpzReader& file, kernels::Backend& backend, const std::string& name, float* data,
                std::uint64_t rows, std::uint64_t cols) {
  auto* to = reinterpret_cast<std::byte*>(data);
  file.read(name, floatMatrix(rows, cols), [&](Bytes bytes) {
    backend.upload(bytes, to);
    to += bytes.size();
  });
}

void readToHost(NpzReader& file, const std::string& name, const ArraySpec& spec, void* data) {
  auto* to = static_cast<std::byte*>(data);
  file.read(name, spec, [&](Bytes bytes) { to = std::copy(bytes.begin(), bytes.end(), to); });
}

/// Says where each tensor is in an array of the optimizer file.
struct FlatLayout {
  std::vector<std::size_t> offsets;  // They are in the order of the tensors' names.
  std::size_t size = 0;
};

/// Marian pads each tensor to 256 bytes in the precision that it computes in. So after a run with
/// --fp16, the padding is twice ours.
FlatLayout layoutIn(NpzReader& file, const std::string& array, const Parameters& parameters) {
  const auto paddedTo = [&](int padding) {
    FlatLayout layout;
    for (const auto& [name, tensor] : parameters.byName()) {
      layout.offsets.push_back(layout.size);
      layout.size += kernels::roundUpTo(tensor.value.size(), padding);
    }
    return layout;
  };
  const FlatLayout halves = paddedTo(2 * Parameters::kPadding);
  return file.specOf(array) == floatMatrix(1, halves.size) ? halves
                                                           : paddedTo(Parameters::kPadding);
}

/// Returns an array of the optimizer file in the saved layout, whichever padding the file has.
std::vector<float> readRearranged(NpzReader& file, const std::string& array,
                                  const Parameters& parameters) {
  const FlatLayout layout = layoutIn(file, array, parameters);
  std::vector<float> stored(layout.size);
  readToHost(file, array, floatMatrix(1, layout.size), stored.data());
  if (layout.size == parameters.size()) return stored;
  std::vector<float> saved(parameters.size());
  auto offset = layout.offsets.begin();
  for (const auto& [name, tensor] : parameters.byName())
    std::copy_n(&stored[*offset++], tensor.value.size(), &saved[tensor.offset]);
  return saved;
}

void readTensor(NpzReader& model, const std::string& name, Parameters& parameters,
                const Parameter& tensor) {
  readFloats(model, parameters.backend(), name, parameters.valuesToChange() + tensor.offset,
             tensor.value.rows, tensor.value.cols);
}

}  // namespace

std::string describeModel(const ModelConfig& config) {
  YAML::Emitter out;
  out << YAML::BeginMap;
  out << "dim-vocabs" << YAML::Flow << YAML::BeginSeq << config.sourceVocabulary
      << config.targetVocabulary << YAML::EndSeq;
  out << "dim-emb" << config.width;
  out << "enc-depth" << config.encoderDepth;
  out << "dec-depth" << config.decoderDepth;
  out << "tied-embeddings" << config.tieOutput;
  out << "tied-embeddings-src" << config.tieSource;
  out << "tied-embeddings-all" << config.tieAll;
  out << "transformer-dim-ffn" << config.feedForwardWidth;
  out << "transformer-heads" << config.heads;
  out << "transformer-ffn-activation"
      << (config.activation == kernels::Activation::Relu ? "relu" : "swish");
  // Quoted, since a bare n is a boolean to some readers.
  out << "transformer-preprocess" << YAML::DoubleQuoted << config.preprocess;
  out << "transformer-postprocess" << YAML::DoubleQuoted << config.postprocess;
  out << "transformer-postprocess-emb" << YAML::DoubleQuoted << config.postprocessEmbedding;
  out << "transformer-postprocess-top" << YAML::DoubleQuoted << config.postprocessTop;
  out << "transformer-decoder-autoreg" << (config.ssruDecoder ? "rnn" : "self-attention");
  if (config.ssruDecoder)
    out << "dec-cell"
        << "ssru";
  out << "transformer-decoder-dim-ffn" << config.decoderFeedForwardWidth;
  out << "transformer-tied-layers" << YAML::Flow << config.tiedLayers;
  out << "transformer-guided-alignment-layer"
      << (config.alignmentLayer > 0 ? std::to_string(config.alignmentLayer) : "last");
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n" + kFixedOptions;
}

std::string readModelDescription(NpzReader& model) {
  return model.has(kDescription) ? model.readText(kDescription) : "";
}

FileContent modelFileContent(const Optimizer& optimizer, const ModelConfig& config,
                             const std::function<void()>& ifNotFinite) {
  return modelFileContent(optimizer.parameters, optimizer.weightsToTranslateWith(), config,
                          ifNotFinite);
}

FileContent modelFileContent(const Parameters& parameters, const float* weights,
                             const ModelConfig& config, const std::function<void()>& ifNotFinite,
                             std::span<const float> positions) {
  NpzWriter file;
  if (!positions.empty())
    file.add("Wpos", floatMatrix(positions.size() / config.width, config.width),
             std::as_bytes(positions));
  for (const auto& [name, parameter] : parameters.byName()) {
    addFloats(file, parameters.backend(), name, weights + parameter.offset, parameter.value.rows,
              parameter.value.cols, finiteCheck(ifNotFinite));
  }
  const std::string description = describeModel(config) + kOptionsForConverters +
                                  "version: Fermata " FERMATA_VERSION "\n" + '\0';
  file.addCopy(kDescription, {"<i1", {description.size()}}, bytesOf(description));
  return file.finish();
}

std::vector<std::string> readTensorsPresent(NpzReader& model, Parameters& parameters) {
  std::vector<std::string> missing;
  for (const auto& [name, parameter] : parameters.byName()) {
    // Embeddings that were tied can be untied, by giving each of their uses a copy.
    const bool isOutput = name == "decoder_ff_logit_out_Wt";
    const std::string tied = isOutput && model.has("decoder_Wemb") ? "decoder_Wemb" : "Wemb";
    if (model.has(name)) {
      readTensor(model, name, parameters, parameter);
    } else if (parameter.initial == Initial::Embedding && model.has(tied)) {
      readTensor(model, tied, parameters, parameter);
    } else {
      missing.push_back(name);
    }
  }
  return missing;
}

void readWholeModelFile(NpzReader& model, Parameters& parameters) {
  for (const auto& entry : parameters.byName())
    readTensor(model, entry.first, parameters, entry.second);
}

void readWeightsToTranslateWith(NpzReader& optimizerFile, Parameters& parameters) {
  readFloats(optimizerFile, parameters.backend(), optimizerFile.has(kAverage) ? kAverage : kWeights,
             parameters.valuesToChange(), 1, parameters.size());
}

bool holdsArraysOf(NpzReader& optimizerFile, const Optimizer& optimizer) {
  return optimizerFile.has(kAverage) == optimizer.smooths() &&
         optimizerFile.has(kMoment1) == optimizer.config.adam &&
         optimizerFile.has(kResiduals) == optimizer.quantizer.has_value();
}

std::array<int, 2> vocabularySizesIn(NpzReader& model) {
  const auto rowsOf = [&](const std::string& name) {
    const std::string& tensor = model.has(name) ? name : "Wemb";
    const ArraySpec spec = model.has(tensor) ? model.specOf(tensor) : ArraySpec{};
    return spec.shape.empty() ? 0 : static_cast<int>(spec.shape[0]);
  };
  return {rowsOf("encoder_Wemb"), rowsOf("decoder_Wemb")};
}

void requireVocabulariesOf(NpzReader& model, const Path& weights,
                           const Vocabularies& vocabularies) {
  const std::array<int, 2> sizes = vocabularySizesIn(model);
  for (const int side : {0, 1}) {
    if (sizes[side] == 0 || sizes[side] == vocabularies[side].size()) continue;
    throw InputError(fmt::format(
        "the vocabulary '{}' has {} tokens, but '{}' was trained with {}. Give the vocabulary that "
        "it was trained with{}",
        vocabularies.file(side).string(), vocabularies[side].size(), weights.string(), sizes[side],
        vocabularies[side].splitsText()
            ? ""
            : fmt::format(". If that was cut or padded, add --dim-vocabs {}",
                          fmt::join(sizes, " "))));
  }
}

bool belongTogether(NpzReader& optimizerFile, NpzReader& model, const Parameters& parameters) {
  // A run in half precision has rounded the weights in the model file.
  const auto close = [](float a, float b) {
    return std::abs(a - b) <= 1e-3F * std::abs(a) + 1e-6F;
  };
  const auto matches = [&](const std::string& array) {
    if (!optimizerFile.has(array)) return false;
    const std::vector<float> all = readRearranged(optimizerFile, array, parameters);
    return std::ranges::all_of(parameters.byName(), [&](const auto& entry) {
      const auto& [name, parameter] = entry;
      std::vector<float> values(parameter.value.size());
      readToHost(model, name, floatMatrix(parameter.value.rows, parameter.value.cols),
                 values.data());
      return std::equal(values.begin(), values.end(), &all[parameter.offset], close);
    });
  };
  return !optimizerFile.has(kWeights) || matches(kAverage) || matches(kWeights);
}

FileContent optimizerFileContent(const Optimizer& optimizer) {
  const Parameters& parameters = optimizer.parameters;
  NpzWriter file;
  const auto add = [&](const std::string& name, const float* data) {
    addFloats(file, parameters.backend(), name, data, 1, parameters.size());
  };
  if (optimizer.smooths()) add(kAverage, optimizer.average.data());
  if (optimizer.config.adam) {
    add(kMoment1, optimizer.moment1.data());
    add(kMoment2, optimizer.moment2.data());
    file.addCopy(kCorrections, kCorrectionsSpec, std::as_bytes(std::span(optimizer.corrections)));
  }
  add(kWeights, parameters.values());
  if (optimizer.quantizer) add(kResiduals, optimizer.quantizer->residuals());
  return file.finish();
}

void readOptimizerFile(NpzReader& file, NpzReader& model, const Generation* generation,
                       std::uint64_t updates, Optimizer& optimizer) {
  Parameters& parameters = optimizer.parameters;
  kernels::Backend& backend = parameters.backend();
  std::vector<ReadTarget> targets;
  const auto read = [&](const std::string& name, float* data) {
    const std::size_t size = parameters.size();
    if (layoutIn(file, name, parameters).size != size) {
      const std::vector<float> values = readRearranged(file, name, parameters);
      return backend.upload(std::as_bytes(std::span(values)), data);
    }
    const auto offset =
        generation != nullptr ? file.locate(name, floatMatrix(1, size)) : std::nullopt;
    if (!offset) return readFloats(file, backend, name, data, 1, size);
    targets.push_back(
        {*offset, std::as_writable_bytes(std::span(data, size)), backend.deviceMemory()});
  };
  const bool readsMoments = optimizer.config.adam && file.has(kMoment1);
  if (readsMoments) {
    read(kMoment1, optimizer.moment1.data());
    read(kMoment2, optimizer.moment2.data());
  }
  if (!readsMoments) {
    optimizer.resetMoments();
  } else if (file.has(kCorrections)) {
    readToHost(file, kCorrections, kCorrectionsSpec, optimizer.corrections.data());
  } else {
    optimizer.corrections = {1 - std::pow(optimizer.config.beta1, updates),
                             1 - std::pow(optimizer.config.beta2, updates)};
  }
  if (file.has(kWeights)) {
    read(kWeights, parameters.valuesToChange());
  } else {
    backend.launch(kernels::Zero{parameters.valuesToChange(), parameters.size()});
    readWholeModelFile(model, parameters);
  }
  const bool readsAverage = optimizer.smooths() && file.has(kAverage);
  if (readsAverage) read(kAverage, optimizer.average.data());
  const bool readsResiduals = optimizer.quantizer && file.has(kResiduals);
  if (readsResiduals) read(kResiduals, optimizer.quantizer->residuals());
  if (generation != nullptr) generation->readRanges(kOptimizerFile, targets);
  if (optimizer.quantizer && !readsResiduals) optimizer.quantizer->reset();
  if (!readsAverage) optimizer.resetAverage();
}

}  // namespace fermata::trainer
