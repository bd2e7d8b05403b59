#include "trainer/inference/alignment_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace fermata::trainer {

std::string formatAlignment(std::span<const float> weights, std::size_t sourceLength,
                            const AlignmentFormat& format) {
  using enum AlignmentFormat::Kind;
  std::vector<std::string> words;
  std::vector<std::pair<std::size_t, std::size_t>> links;
  for (std::size_t target = 0; target < weights.size() / sourceLength; ++target) {
    const std::span<const float> row = weights.subspan(target * sourceLength, sourceLength);
    if (format.kind == Soft) words.push_back(fmt::format("{:g}", fmt::join(row, ",")));
    if (format.kind == Hard)
      links.emplace_back(std::ranges::max_element(row) - row.begin(), target);
    for (std::size_t source = 0; format.kind == Threshold && source < row.size(); ++source) {
      if (row[source] > format.threshold) links.emplace_back(source, target);
    }
  }
  std::ranges::sort(links);
  for (const auto& [source, target] : links) words.push_back(fmt::format("{}-{}", source, target));
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace fermata::trainer
