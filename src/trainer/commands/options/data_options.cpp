// The options for the training text, its vocabularies, and how it is cut into batches.
#include <fmt/format.h>
#include <climits>

#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kDataOptions{
    "Data",
    {{"train-sets", Files, "SRC TRG", nullptr,
      "Parallel text, one sentence a line: plain, gzip or zstd, in files or pipes", 't'},
     {"tsv", Flag, "", "false",
      "Each set is one file, with a tab in each line. -t defaults to stdin"},
     {"vocabs", Files, "SRC TRG", nullptr,
      ".spm, .yml, .yaml, .json, or one token a line. A missing one is built", 'v'},
     {"dim-vocabs", Values, "N N", "0 0",
      "Cut or pad word vocabularies; an .spm must match. 0 keeps a size"},
     {"max-length", Value, "N", "50",
      "Skip pairs with more tokens than this on a side, counting </s>"},
     {"max-length-crop", Flag, "", "false", "Cut such sentences short instead"},
     {"skip-bad-lines", Flag, "", nullptr,
      "Skip and count lines that can't be used, instead of failing"},
     {"sentencepiece-alphas", Values, "X [X]", "0 0",
      "Sample the source's and the target's subwords anew each time. Lower varies more; 0 is off"},
     {"mini-batch", Value, "N", "64", "Sentences in an update"},
     {"mini-batch-words", Value, "N", "0",
      "Instead, end a batch once it has more than N source tokens"},
     {"mini-batch-fit", Flag, "", "false",
      "Instead of either, make it as large as fits --workspace times delay times parts"},
     {"workspace", Value, "MB", "2048",
      "Memory for --mini-batch-fit. Below 0, what to leave of the device's", 'w'},
     {"maxi-batch", Value, "N", "100", "Sort N times --mini-batch sentences by length together"},
     {"maxi-batch-sort", Value, "SIDE", "trg", "Sort them by trg, src or none"},
     {"shuffle", Value, "WHAT", "data", "data, batches (within each maxi-batch) or none"},
     {"no-shuffle", Flag, "", nullptr, "The same as --shuffle none"},
     {"no-restore-corpus", Flag, "", nullptr,
      "If the data or its order has changed, resume at the start of the epoch"},
     {"data-threads", Value, "N", "0",
      "Threads to prepare data on. 0 takes as many as training does"}}};

const OptionGroup kSentencePieceOptions{
    "Building a .spm vocabulary",
    {{"sentencepiece-options", Arguments, "OPTIONS", "",
      "For SentencePiece's trainer, as spm_train takes them"},
     {"sentencepiece-max-lines", Value, "N", "2000000", "Lines to sample for it. 0 takes all"}}};

int vocabularySize(const Options& options, std::string_view name, std::size_t index) {
  const int wanted = options.integer(name, 0, Vocabulary::kMaxSize, index);
  if (wanted == 1) throw options.error(name, "must leave room for </s> and <unk>");
  return wanted;
}

TextFiles textFiles(const Options& options, std::string_view name) {
  const bool tsv = options.flag("tsv");
  if (tsv && !options.has(name)) return {{"stdin"}};
  const std::vector<std::string>& paths = options.list(name, 1, SIZE_MAX);
  // As in Marian, standard input implies --tsv.
  if (paths.size() != (tsv || isStandardInput(paths[0]) ? 1 : 2) ||
      (paths.size() == 2 && isStandardInput(paths[1]))) {
    throw options.error(name,
                        fmt::format("takes 2 files, or with --tsv one file or stdin, but got {}{}",
                                    paths.size(), tsv ? " with --tsv" : ""));
  }
  return {{paths.begin(), paths.end()}};
}

VocabularyFiles vocabularyFiles(const Options& options) {
  const std::vector<std::string>& paths = options.list("vocabs", 2, 2);
  VocabularyFiles files{{paths[0], paths[1]}};
  if (!options.has("dim-vocabs")) return files;
  const std::size_t sizes = options.list("dim-vocabs", 1, 2).size();
  for (const int side : {0, 1})
    files.sizes[side] = vocabularySize(options, "dim-vocabs", side % sizes);
  return files;
}

VocabularyRecipe vocabularyRecipe(const Options& options) {
  return {.sentencePieceOptions = options.text("sentencepiece-options"),
          .sentencePieceLines = options.count("sentencepiece-max-lines")};
}

void readDataOptions(const Options& options, Settings& settings) {
  TrainSettings& train = settings.train;
  BatchingConfig& batching = train.batching;
  batching.miniBatch = options.size("mini-batch");
  batching.maxiBatch = options.size("maxi-batch");
  batching.words = options.count("mini-batch-words");
  batching.shuffle = options.choice<Shuffle>(
      "shuffle", {{"data", Shuffle::Data}, {"batches", Shuffle::Batches}, {"none", Shuffle::None}});
  batching.sortBy = options.choice<SortBy>(
      "maxi-batch-sort",
      {{"trg", SortBy::Target}, {"src", SortBy::Source}, {"none", SortBy::Nothing}});
  if (options.has("batch-parts"))
    train.batchParts = options.integer("batch-parts", 1, BatchingConfig::kMaxParts);

  const int workspace = options.integer("workspace", INT_MIN, INT_MAX);
  if (options.flag("mini-batch-fit")) {
    train.workspace = workspace;
    if (batching.words > 0)
      settings.remarks.emplace_back("--mini-batch-words has no effect with --mini-batch-fit");
  } else if (options.isGiven("workspace")) {
    settings.remarks.emplace_back(
        "--workspace has no effect without --mini-batch-fit: memory is taken as batches need it");
  }

  // A saved position in the data has a meaning only under the same values of these options.
  for (const char* name : {"mini-batch", "mini-batch-words", "mini-batch-fit", "maxi-batch",
                           "maxi-batch-sort", "shuffle", "max-length", "max-length-crop"}) {
    train.orderOptions[name] = options.text(name);
  }
  for (std::size_t side = 0; side < options.list("sentencepiece-alphas", 1, 2).size(); ++side)
    train.samplingAlphas.at(side) = options.real("sentencepiece-alphas", Range::NotNegative, side);
  train.orderOptions["sentencepiece-alphas"] =
      fmt::format("{} {}", train.samplingAlphas[0], train.samplingAlphas[1]);
  train.acceptNewData = options.flag("no-restore-corpus");

  const int dataThreads = options.integer("data-threads", 0, kMaxThreads);
  train.corpus.threads = dataThreads > 0 ? dataThreads : settings.threads;
  train.corpus.maxLength = options.size("max-length", 2);
  train.corpus.crop = options.flag("max-length-crop");
  train.vocabularyRecipe = vocabularyRecipe(options);
  train.corpus.files = textFiles(options, "train-sets");
  train.corpus.files.skipsBadLines = options.flag("skip-bad-lines");
  train.vocabularies = vocabularyFiles(options);
}

}  // namespace fermata::trainer
