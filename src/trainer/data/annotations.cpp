#include "trainer/data/annotations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/number.hpp"
#include "base/text.hpp"
#include "fermata/errors.hpp"

namespace fermata::trainer {

std::vector<WordLink> parseAlignment(std::string_view text, const PairLengths& lengths) {
  std::vector<WordLink> links;
  const auto add = [&](std::size_t source, std::size_t target) {
    links.push_back({static_cast<std::int32_t>(source), static_cast<std::int32_t>(target)});
  };
  forEachWord(text, [&](std::string_view link) {
    const std::size_t dash = std::min(link.find('-'), link.size() - 1);
    const auto source = parseNumber<std::size_t>(link.substr(0, dash));
    const auto target = parseNumber<std::size_t>(link.substr(dash + 1));
    if (!source || !target)
      throw InputError(fmt::format("an alignment has links such as 2-0, not '{:.40}'", link));
    // A decoder's alignments also have links to and from the end token.
    if (*source > lengths.whole[0] || *target > lengths.whole[1]) {
      throw InputError(fmt::format(
          "the link {} is outside a pair of {} and {} tokens. Links count the vocabulary's tokens, "
          "from 0, and the source comes first",
          link, lengths.whole[0], lengths.whole[1]));
    }
    const auto isKept = [&](std::size_t position, int side) {
      return position < lengths.kept[side] || lengths.kept[side] == lengths.whole[side];
    };
    if (isKept(*source, 0) && isKept(*target, 1)) add(*source, *target);
  });
  add(lengths.kept[0], lengths.kept[1]);
  std::ranges::stable_sort(links, {}, &WordLink::target);
  return links;
}

std::vector<float> parseWeights(std::string_view text, bool eachWord, const PairLengths& lengths) {
  std::vector<float> weights;
  forEachWord(text, [&](std::string_view word) {
    const double weight = parseNumber<double>(word).value_or(NAN);
    if (!std::isfinite(weights.emplace_back(static_cast<float>(weight))))
      throw InputError(fmt::format("a weight is a number such as 0.5, not '{:.40}'", word));
  });
  if (const std::size_t wanted = eachWord ? lengths.whole[1] : 1; weights.size() != wanted) {
    throw InputError(fmt::format(
        "the line has {} weights, but --data-weighting-type {} needs {}", weights.size(),
        eachWord ? "word" : "sentence",
        eachWord ? fmt::format("{}, one for each of the target's tokens", wanted) : "1"));
  }
  if (!eachWord) return weights;
  weights.resize(lengths.kept[1]);
  weights.push_back(1);
  return weights;
}

}  // namespace fermata::trainer
