#include "trainer/marian/tensor_files.hpp"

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

const ArraySpec kCorrectionsSpec{"<f8", {1, 2}};

/// Marian lets the user choose these options, and Fermata doesn't. Marian and the tools around it
/// expect to find them in the file.
constexpr const char* kFixedOptions = R"(type: transformer
output-omit-bias: false
right-left: false
transformer-decoder-autoreg: self-attention
transformer-decoder-dim-ffn: 0
transformer-decoder-ffn-depth: 0
transformer-disable-position-embeddings: false
transformer-ffn-depth: 2
transformer-guided-alignment-layer: last
transformer-no-affine: false
transformer-no-bias: false
transformer-no-projection: false
transformer-tied-layers: []
transformer-train-position-embeddings: false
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

void readTensor(NpzReader& model, Parameters& parameters, const Parameter& tensor) {
  readFloats(model, parameters.backend(), tensor.name, parameters.valuesToChange() + tensor.offset,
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
                             const ModelConfig& config, const std::function<void()>& ifNotFinite) {
  NpzWriter file;
  for (const auto& [name, parameter] : parameters.byName()) {
    addFloats(file, parameters.backend(), name, weights + parameter.offset, parameter.value.rows,
              parameter.value.cols, finiteCheck(ifNotFinite));
  }
  const std::string description =
      describeModel(config) + "version: Fermata " FERMATA_VERSION "\n" + '\0';
  file.addCopy(kDescription, {"<i1", {description.size()}}, bytesOf(description));
  return file.finish();
}

std::vector<std::string> readTensorsPresent(NpzReader& model, Parameters& parameters) {
  std::vector<std::string> missing;
  for (const auto& [name, parameter] : parameters.byName()) {
    if (model.has(name)) {
      readTensor(model, parameters, parameter);
    } else {
      missing.push_back(name);
    }
  }
  return missing;
}

void readWholeModelFile(NpzReader& model, Parameters& parameters) {
  for (const auto& entry : parameters.byName()) readTensor(model, parameters, entry.second);
}

void readWeightsToTranslateWith(NpzReader& optimizerFile, Parameters& parameters) {
  readFloats(optimizerFile, parameters.backend(), optimizerFile.has(kAverage) ? kAverage : kWeights,
             parameters.valuesToChange(), 1, parameters.size());
}

bool holdsAverage(NpzReader& optimizerFile) { return optimizerFile.has(kAverage); }

bool belongTogether(NpzReader& optimizerFile, NpzReader& model, const Parameters& parameters) {
  const auto load = [](NpzReader& file, const std::string& name, std::size_t rows,
                       std::size_t cols) {
    std::vector<float> values(rows * cols);
    readToHost(file, name, floatMatrix(rows, cols), values.data());
    return values;
  };
  // A run in half precision has rounded the weights in the model file.
  const auto close = [](float a, float b) {
    return std::abs(a - b) <= 1e-3F * std::abs(a) + 1e-6F;
  };
  const auto matches = [&](const std::string& array) {
    if (!optimizerFile.has(array)) return false;
    const std::vector<float> all = load(optimizerFile, array, 1, parameters.size());
    return std::ranges::all_of(parameters.byName(), [&](const auto& entry) {
      const auto& [name, parameter] = entry;
      const std::vector<float> values =
          load(model, name, parameter.value.rows, parameter.value.cols);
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
  add(kMoment1, optimizer.moment1.data());
  add(kMoment2, optimizer.moment2.data());
  file.addCopy(kCorrections, kCorrectionsSpec, std::as_bytes(std::span(optimizer.corrections)));
  add(kWeights, parameters.values());
  return file.finish();
}

void readOptimizerFile(NpzReader& file, NpzReader& model, const Generation* generation,
                       std::uint64_t updates, Optimizer& optimizer) {
  Parameters& parameters = optimizer.parameters;
  kernels::Backend& backend = parameters.backend();
  std::vector<ReadTarget> targets;
  const auto read = [&](const std::string& name, float* data) {
    const std::size_t size = parameters.size();
    const auto offset =
        generation != nullptr ? file.locate(name, floatMatrix(1, size)) : std::nullopt;
    if (!offset) return readFloats(file, backend, name, data, 1, size);
    targets.push_back(
        {*offset, std::as_writable_bytes(std::span(data, size)), backend.deviceMemory()});
  };
  read(kMoment1, optimizer.moment1.data());
  read(kMoment2, optimizer.moment2.data());
  if (file.has(kCorrections)) {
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
  if (generation != nullptr) generation->readRanges(kOptimizerFile, targets);
  if (!readsAverage) optimizer.resetAverage();
}

}  // namespace fermata::trainer
