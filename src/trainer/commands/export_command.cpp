// `fermata export`: copies a model, and adds the table of positions that CTranslate2 needs.

#include <fmt/format.h>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "cli/output_checks.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/commands/trained_model.hpp"
#include "trainer/model/position_encodings.hpp"
#include "trainer/state/model_export.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

const OptionGroup kExportOptions{
    "Files",
    {{"model", File, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
     {"output", File, "FILE.npz", nullptr, "The copy. It must not exist yet", 'o'},
     {"max-length", Value, "N", "1024",
      "The positions in the table, which limit a sentence's tokens"}}};

void runExport(const Options& options, const StopToken& stop, const Reporter& /*reporter*/) {
  const Path file = options.text("model");
  const Path output = options.text("output");
  requireFolderOf(options, "output");
  if (std::error_code ignored;
      std::filesystem::exists(std::filesystem::symlink_status(output, ignored)))
    throw options.error("output", fmt::format("{} exists; remove it first", inQuotes(output)));
  requireReadableFile(file);
  NpzReader weights(FileSystem::posix(), file, stop);
  ModelConfig config = architecture(withOptionsOf(weights, file, options));
  const std::array<int, 2> sizes = vocabularySizesIn(weights);
  config.sourceVocabulary = sizes[0];
  config.targetVocabulary = sizes[1];
  if (sizes[0] == 0 || sizes[1] == 0)
    throw InputError(fmt::format("cannot load {}: it has no embeddings", inQuotes(file)));

  const auto cpu = kernels::cpu::makeBackend(1, stop);
  Transformer model(*cpu, config, std::nullopt);
  readWholeModelFile(weights, model.parameters());
  const std::vector<float> positions =
      positionTable(options.integer("max-length", 1, 1 << 16), config.width);
  const auto refuse = [&] {
    throw InputError(fmt::format("the weights of {} are not finite", inQuotes(file)));
  };
  saving([&] {
    exportModel(FileSystem::posix(), output, output,
                modelFileContent(model.parameters(), model.parameters().values(), config, refuse,
                                 positions),
                1, stop, [](const std::string& /*checksum*/) {});
    FileSystem::posix().syncDirectory(directoryOf(output));
  });
}

}  // namespace

Command exportCommand() {
  return {"export",
          R"(Usage: fermata export -m MODEL.npz -o COPY.npz

Writes a copy of a model for CTranslate2's converter, with the table of positions as Wpos.
Hugging Face's converter refuses that table, and takes the model as it is.
)",
          "",
          {kExportOptions, kGeneralOptions, kModelOptions, kIdleTextOptions},
          withGeneralOptions(runExport)};
}

}  // namespace fermata::trainer
