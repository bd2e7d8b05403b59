// `fermata vocab`: builds a vocabulary from text.
#include <fmt/format.h>

#include "cli/output_checks.hpp"
#include "cli/printer.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

const OptionGroup kVocabOptions{
    "Files",
    {{"input", Files, "FILE...", "stdin", "Text, one sentence a line: plain, gzip or zstd", 'i'},
     {"output", File, "FILE", "stdout", "A .spm, .yml, .json or plain vocabulary. stdout gets YAML",
      'o'},
     {"max-size", Value, "N", "0", "Tokens to keep. 0 keeps every word, or makes 32,000 pieces",
      'm'}}};

void runVocab(const Options& options, const StopToken& stop, const Reporter& reporter) {
  VocabularyRecipe recipe = vocabularyRecipe(options);
  recipe.size = vocabularySize(options, "max-size");
  const Path output = options.text("output");
  const bool toFile = !isStandardOutput(output);
  if (toFile) requireFolderOf(options, "output");
  // It never overwrites a vocabulary, since a model is of no use without its own.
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
        std::ranges::replace(line, '\t', ' ');  // This accepts text for --tsv too.
        normaliseSpaces(line);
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

}  // namespace

Command vocabCommand() {
  Command command{"vocab",
                  R"(Usage: fermata vocab [-i FILE...] [-o VOCAB] [--max-size N]

Builds one vocabulary from all of its input: the commonest words, or a SentencePiece model.
)",
                  "",
                  {kVocabOptions, kSentencePieceOptions, kGeneralOptions},
                  withGeneralOptions(runVocab)};
  command.alias = "marian-vocab";
  return command;
}

}  // namespace fermata::trainer
