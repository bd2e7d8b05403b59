#include <fmt/format.h>

#include "cli/printer.hpp"
#include "trainer/cli/output_checks.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/tools.hpp"

namespace fermata::trainer {

void runVocab(const Options& options, const StopToken& stop, const Reporter& reporter) {
  VocabularyRecipe recipe = vocabularyRecipe(options);
  recipe.size = vocabularySize(options, "max-size");
  const Path output = options.text("output");
  const bool toFile = !isStandardOutput(output);
  if (toFile) requireFolderOf(options, "output");
  // A model is lost with its vocabulary.
  const auto taken = [&] {
    return options.error("output", fmt::format("'{}' exists; remove it first", output.string()));
  };
  if (toFile && std::filesystem::exists(output)) throw taken();
  if (output.extension() == ".model")
    throw options.error("output", "must end in .spm for a SentencePiece model");

  const auto sentences = [&](const std::function<void(const std::string&)>& visit) {
    for (const std::string& file : options.list("input", 1, SIZE_MAX)) {
      LineReader reader(file);
      for (std::string line; reader.next(line, stop);) {
        std::replace(line.begin(), line.end(), '\t', ' ');  // Text for --tsv will do too.
        tidySpaces(line);
        visit(line);
        if (reader.count() % 4096 == 0) reporter.progress("Reading", reader.share());
      }
      reporter.progress("Reading", 1);
    }
  };
  const std::string content =
      buildVocabulary(toFile ? output : "vocab.yml", sentences, recipe, stop, reporter);
  if (!toFile) return Printer(output, stop).print(content);
  if (!storeVocabulary(output, content)) throw taken();
}

}  // namespace fermata::trainer
