#include "trainer/model/gradient_buckets.hpp"

#include <algorithm>
#include <utility>

namespace fermata::trainer {

GradientBuckets bucketsOf(std::span<const GradientRange> stages, std::size_t size) {
  constexpr std::size_t kMostFullBuckets = 16;
  GradientBuckets buckets;
  GradientRange open;
  const auto close = [&] {
    if (open.size() > 0) buckets.ranges.push_back(std::exchange(open, {}));
  };
  for (const GradientRange& stage : stages) {
    if (stage.size() > 0) {
      if (stage.end != open.begin) close();
      open = {stage.begin, open.size() > 0 ? open.end : stage.end};
    }
    if (open.size() >= size / kMostFullBuckets) close();
    buckets.finalAfter.push_back(buckets.ranges.size());
  }

  std::vector<GradientRange> early = buckets.ranges;
  early.push_back({size, size});
  std::ranges::sort(early, {}, &GradientRange::begin);
  std::size_t covered = 0;
  for (const GradientRange& next : early) {
    if (covered < next.begin) buckets.ranges.push_back({covered, next.begin});
    covered = next.end;
  }
  return buckets;
}

}  // namespace fermata::trainer
