#include "trainer/data/encoding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "fermata/prefetch.hpp"

namespace fermata::trainer {
namespace {

std::string_view takeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(line.size() + 1);
  return line;
}

/// `columns` has the text of the alignment and of the weights. Throws `BadLine`.
Records encodeColumns(const std::array<std::string_view, 2>& columns, const PairLengths& lengths,
                      const CorpusConfig& config, std::uint64_t line) {
  const TextFiles& files = config.files;
  Annotations annotations;
  try {
    if (files.alignments) annotations.links = parseAlignment(columns[0], lengths);
  } catch (const InputError& cause) {
    throw BadLine(files.ofColumn(*files.alignments), line, cause.what());
  }
  try {
    if (files.weights) annotations.weights = parseWeights(columns[1], config.weighsWords, lengths);
  } catch (const InputError& cause) {
    throw BadLine(files.ofColumn(*files.weights), line, cause.what());
  }
  return packAnnotations(annotations);
}

EncodedBlock encodeBlock(const TextBlock& block, const CorpusConfig& config,
                         const Vocabularies& vocabularies, const StopToken& stop) {
  const std::size_t mostWords = config.maxLength - 1;
  EncodedBlock encoded{.stats = {.empty = block.blank, .bad = block.bad}};
  CorpusStats& stats = encoded.stats;
  std::array<std::vector<Token>, 2> words;
  std::string_view rest = block.text;
  for (const std::uint64_t line : block.lines) {
    stop.throwIfStopped();
    PairLengths lengths{};
    for (const int side : {0, 1}) {
      words[side].clear();
      vocabularies[side].encode(takeLine(rest), words[side]);
      lengths.whole[side] = words[side].size();
      lengths.kept[side] = std::min(words[side].size(), mostWords);
      words[side].resize(lengths.kept[side]);
      words[side].push_back(vocabularies[side].end());
    }
    const std::array columns{config.files.alignments ? takeLine(rest) : "",
                             config.files.weights ? takeLine(rest) : ""};
    const bool isEmpty = lengths.whole[0] == 0 || lengths.whole[1] == 0;
    if (isEmpty || (lengths.kept != lengths.whole && !config.crop)) {
      ++(isEmpty ? stats.empty : stats.tooLong);
      continue;
    }
    try {
      const Records annotations = encodeColumns(columns, lengths, config, line);
      stats.addPair({words[0], words[1]}, vocabularies, line);
      appendRecord(encoded.records, {words[0], words[1], annotations});
    } catch (const BadLine& error) {
      if (!config.files.skipsBadLines) throw withAdviceToSkip(error);
      ++stats.bad;
    }
  }
  return encoded;
}

double percent(std::uint64_t part, std::uint64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
}

}  // namespace

void CorpusStats::addPair(const SentencePair& pair, const Vocabularies& vocabularies,
                          std::uint64_t line) {
  const auto sideOf = [&](std::span<const Token> tokens, int side) {
    const std::uint64_t unknown = std::ranges::count(tokens, vocabularies[side].unknown());
    return Side{tokens.size() - 1, unknown, line, unknown};
  };
  add({.pairs = 1, .sides = {sideOf(pair.source, 0), sideOf(pair.target, 1)}});
}

void CorpusStats::add(const CorpusStats& later) {
  pairs += later.pairs;
  empty += later.empty;
  tooLong += later.tooLong;
  bad += later.bad;
  for (const int i : {0, 1}) {
    sides[i].tokens += later.sides[i].tokens;
    sides[i].unknown += later.sides[i].unknown;
    if (later.sides[i].worstCount > sides[i].worstCount) {
      sides[i].worstCount = later.sides[i].worstCount;
      sides[i].worstLine = later.sides[i].worstLine;
    }
  }
}

std::string CorpusStats::describe(const CorpusConfig& config) const {
  return fmt::format(
      "{} sentence pairs, {:.1f}% unknown tokens; skipped {} empty, {} longer than --max-length "
      "{}{}",
      fmt::group_digits(pairs),
      percent(sides[0].unknown + sides[1].unknown, sides[0].tokens + sides[1].tokens),
      fmt::group_digits(empty), fmt::group_digits(tooLong), config.maxLength,
      config.files.skipsBadLines ? fmt::format(", {} bad", fmt::group_digits(bad)) : "");
}

void CorpusStats::checkVocabularyFit(const TextFiles& files, const Vocabularies& vocabularies,
                                     const Reporter& reporter) const {
  constexpr std::uint64_t kEnoughToJudge = 100;
  std::vector<std::string> warnings;
  for (const int i : {0, 1}) {
    const Side& side = sides[i];
    const double share = percent(side.unknown, side.tokens);
    if (share <= 20) continue;
    const std::string complaint = placed(
        files.ofSide(i), side.worstLine,
        fmt::format(
            "the vocabulary '{}' doesn't fit the text: it lacks {} tokens of this line, and "
            "{:.0f}% of all in the {}. Check the order of --vocabs, and that the text is "
            "split as the vocabulary expects",
            vocabularies.file(i).string(), side.worstCount, share, i == 0 ? "source" : "target"));
    if (share > 50 && side.tokens >= kEnoughToJudge) throw InputError(complaint);
    warnings.push_back(complaint);
  }
  for (const std::string& warning : warnings) reporter.warn(warning);
}

// The work runs as one epoch of a prefetcher, which keeps the order and checks the stop flag.
void encodeBlocks(const BlockSupply& supply, const CorpusConfig& config,
                  const Vocabularies& vocabularies, const StopToken& stop,
                  const std::function<void(EncodedBlock)>& take) {
  const auto source = [&](std::uint64_t epoch, std::uint64_t /*window*/,
                          const StopToken& token) -> std::optional<Window<EncodedBlock>> {
    if (epoch > 0) return std::nullopt;
    const auto blocks = std::make_shared<const std::vector<TextBlock>>(supply(token));
    if (blocks->empty()) return std::nullopt;
    return Window<EncodedBlock>{blocks->size(),
                                [&, blocks](std::size_t i, const StopToken& encoding) {
                                  return encodeBlock((*blocks)[i], config, vocabularies, encoding);
                                }};
  };
  Prefetcher<EncodedBlock> blocks(source, {}, stop, {.capacity = 256, .threads = config.threads});
  while (std::optional<EncodedBlock> block = blocks.next()) take(std::move(*block));
}

}  // namespace fermata::trainer
