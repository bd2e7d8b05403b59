#include "trainer/validation/bleu_chrf.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace fermata::trainer {
namespace {

struct Rewrite {
  RE2 pattern;
  const char* replacement;
};

const RE2& whiteSpace() {
  static const RE2 kAsInPython(R"([\t-\r\x1c-\x1f\x{85}\p{Z}]+)");
  return kAsInPython;
}

/// Tokenises by the rules of NIST's mteval-v13a. Each symbol becomes a token, but a number keeps
/// its points and commas.
std::string splitForBleu(const std::string& sentence, bool unsegmented) {
  static const std::array<Rewrite, 9> kRules{{{{"<skipped>"}, ""},
                                              {{"&quot;"}, "\""},
                                              {{"&amp;"}, "&"},
                                              {{"&lt;"}, "<"},
                                              {{"&gt;"}, ">"},
                                              {{R"([^[:^punct:]',.-])"}, R"( \0 )"},
                                              {{R"((\D)([,.]))"}, R"(\1 \2 )"},
                                              {{R"(([,.])(\D))"}, R"( \1 \2)"},
                                              {{R"((\d)-)"}, R"(\1 - )"}}};
  std::string text = " " + sentence + " ";
  for (const Rewrite& rule : kRules) RE2::GlobalReplace(&text, rule.pattern, rule.replacement);
  static const RE2 kWithoutSpaces(R"([\p{Han}\x{3040}-\x{30ff}\p{Hiragana}\p{Katakana})"
                                  R"(\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}])");
  if (unsegmented) RE2::GlobalReplace(&text, kWithoutSpaces, R"( \0 )");
  RE2::GlobalReplace(&text, whiteSpace(), " ");
  return text;
}

/// Words or characters, as views of one text.
using Units = std::vector<std::string_view>;

Units wordsOf(std::string_view text) {
  Units words;
  forEachWord(text, [&](std::string_view word) { words.push_back(word); });
  return words;
}

Units charactersOf(std::string_view text) {
  const auto startsOne = [](char byte) { return (byte & 0xC0) != 0x80; };
  Units characters;
  for (auto begin = text.begin(); begin != text.end(); begin = characters.back().end()) {
    characters.emplace_back(begin, std::find_if(begin + 1, text.end(), startsOne));
  }
  return characters;
}

Units sortedGrams(const Units& units, std::size_t n) {
  Units grams;
  for (std::size_t i = 0; i + n <= units.size(); ++i)
    grams.emplace_back(units[i].begin(), units[i + n - 1].end());
  std::ranges::sort(grams);
  return grams;
}

/// Counts of the n-grams of one order.
struct Overlap {
  double translated = 0;
  double wanted = 0;
  double shared = 0;

  void add(const Units& translation, const Units& reference, std::size_t n) {
    const Units ours = sortedGrams(translation, n);
    const Units theirs = sortedGrams(reference, n);
    Units both;
    std::ranges::set_intersection(ours, theirs, std::back_inserter(both));
    translated += static_cast<double>(ours.size());
    wanted += static_cast<double>(theirs.size());
    shared += static_cast<double>(both.size());
  }
};

}  // namespace

double bleu(std::span<const std::string> translations, std::span<const std::string> references,
            const StopToken& stop, bool unsegmented) {
  std::array<Overlap, 4> orders;
  for (std::size_t i = 0; i < translations.size(); ++i) {
    stop.throwIfStopped();
    const std::array texts{splitForBleu(translations[i], unsegmented),
                           splitForBleu(references[i], unsegmented)};
    const Units translation = wordsOf(texts[0]);
    const Units reference = wordsOf(texts[1]);
    for (std::size_t n = 1; n <= orders.size(); ++n) orders[n - 1].add(translation, reference, n);
  }
  if (orders.front().shared == 0 || orders.back().translated == 0) return 0;

  double logScore = std::min(0.0, 1 - orders.front().wanted / orders.front().translated);
  double pretended = 1;  // An order with no match counts as half of one, the next as a quarter.
  for (const Overlap& order : orders) {
    if (order.shared == 0) pretended /= 2;
    logScore +=
        std::log((order.shared > 0 ? order.shared : pretended) / order.translated) / orders.size();
  }
  return 100 * std::exp(logScore);
}

double chrf(std::span<const std::string> translations, std::span<const std::string> references,
            const StopToken& stop) {
  std::array<Overlap, 6> orders;
  for (std::size_t i = 0; i < translations.size(); ++i) {
    stop.throwIfStopped();
    std::array texts{translations[i], references[i]};
    for (std::string& text : texts) RE2::GlobalReplace(&text, whiteSpace(), "");
    const Units translation = charactersOf(texts[0]);
    const Units reference = charactersOf(texts[1]);
    for (std::size_t n = 1; n <= std::min(orders.size(), reference.size()); ++n) {
      orders[n - 1].add(translation, reference, n);
    }
  }

  double precision = 0;
  double recall = 0;
  double counted = 0;
  for (const Overlap& order : orders) {
    if (order.translated == 0) continue;
    precision += order.shared / order.translated;
    recall += order.shared / order.wanted;
    counted += 1;
  }
  if (precision == 0) return 0;
  constexpr double kRecallWeight = 4;  // β², for β = 2.
  return 100 * (1 + kRecallWeight) * precision * recall / (kRecallWeight * precision + recall) /
         counted;
}

}  // namespace fermata::trainer
