// The options that name the run, and say where it starts from.
#include <fmt/format.h>
#include <unistd.h>
#include <climits>

#include "trainer/commands/file_collisions.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kRunOptions{
    "The run",
    {{"model", File, "FILE.npz", "model.npz",
      "The model to train. If it has a checkpoint, the run resumes", 'm'},
     {"checkpoint-dir", File, "DIR", nullptr,
      "Keep the checkpoints and the prepared corpus here, and not beside the model"},
     {"task", Value, "NAME", nullptr,
      "Defaults for transformer-base or transformer-big, each also with -prenorm"},
     {"pretrained-model", File, "FILE.npz", "", "Start a new run from this model's weights"},
     {"no-reload", Flag, "", nullptr, "Start afresh, in place of what is saved. Give it only once"},
     {"seed", Value, "N", "0", "Seed of all that is random. 0 draws one, which a resume keeps"}}};

namespace {

Path modelPath(const Options& options) {
  Path model = options.text("model");
  if (model.extension() != ".npz") {
    throw options.error("model", fmt::format("must end in .npz, and '{}' doesn't", model.string()));
  }
  // The longest name that is made from it must fit too.
  const std::size_t longest =
      NAME_MAX -
      (publishedPath(bestModelPath("", "ce-mean-words"), kDecoderFile).native() + kTemporaryEnding)
          .size();
  if (model.filename().native().size() > longest)
    throw options.error("model", fmt::format("may have a name of at most {} bytes", longest));
  requireFolderOf(options, "model");
  for (const char* input : {"train-sets", "valid-sets", "vocabs", "valid-script-path", "stop-file",
                            "guided-alignment", "data-weighting", "checkpoint-dir"})
    requireApartFromRun(options, input);
  return model;
}

bool isReadOnly(const Path& folder) {
  return ::access(folder.c_str(), W_OK) != 0 && (errno == EACCES || errno == EROFS);
}

}  // namespace

void readRunOptions(const Options& options, TrainSettings& train) {
  train.model = modelPath(options);
  const Path elsewhere = options.has("checkpoint-dir") ? options.text("checkpoint-dir") : "";
  if (!elsewhere.empty()) requireFolderOf(options, "checkpoint-dir");
  if (std::error_code ignored; std::filesystem::exists(elsewhere, ignored) &&
                               !std::filesystem::is_directory(elsewhere, ignored))
    throw options.error("checkpoint-dir",
                        fmt::format("names '{}', which is no folder", elsewhere.string()));
  train.storeFolder = storePath(train.model, elsewhere);
  train.corpusFolder = corpusPath(train.model, elsewhere);
  train.readOnly = isReadOnly(directoryOf(train.model)) || isReadOnly(train.storeFolder);
  train.pretrainedModel = options.text("pretrained-model");
  train.startAfresh = options.flag("no-reload");
  train.seed = options.count("seed");
}

}  // namespace fermata::trainer
