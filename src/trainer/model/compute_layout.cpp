#include "trainer/model/compute_layout.hpp"

#include <algorithm>
#include <map>

namespace fermata::trainer {
namespace {

using kernels::roundUpTo;
using kernels::WeightTile;

/// Kernels access a tile four weights at a time, so tensors are joined only if their number of
/// columns is a multiple of four.
constexpr int kTileVector = 4;
/// This many bfloat16 elements are 256 bytes, the alignment that cuBLASLt's fastest kernels need.
constexpr int kPanelAlignment = 128;

/// Tensors that are stored side by side, as one matrix.
struct Panel {
  std::vector<std::size_t> members;
  int rows = 0;
  int cols = 0;
  bool gradientIsSet = false;
};

std::vector<Panel> panelsOf(std::span<Parameter* const> tensors) {
  std::vector<Panel> panels;
  std::map<std::string, std::size_t> numbers;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [gradientIsSet, joinedAs, paddedRows, paddedCols] = tensors[i]->placement;
    const kernels::Matrix& value = tensors[i]->value;
    const bool joins = !joinedAs.empty() && value.cols % kTileVector == 0;
    const std::size_t number =
        joins ? numbers.try_emplace(joinedAs, panels.size()).first->second : panels.size();
    if (number == panels.size())
      panels.push_back({{}, std::max(value.rows, paddedRows), 0, gradientIsSet});
    panels[number].members.push_back(i);
    panels[number].cols += std::max(value.cols, paddedCols);
  }
  return panels;
}

/// Adds tiles for weights that are consecutive in both layouts. The last tile may extend into their
/// padding.
void addDenseTiles(std::vector<WeightTile>& tiles, std::size_t saved, std::size_t compute,
                   std::size_t size) {
  for (std::size_t done = 0; done < size; done += WeightTile::kMaxWeights) {
    const auto count =
        static_cast<int>(std::min<std::size_t>(WeightTile::kMaxWeights, size - done));
    const int whole = roundUpTo(count, kTileVector);
    tiles.push_back({saved + done, compute + done, whole, whole, whole});
  }
}

void addTiles(std::vector<WeightTile>& tiles, const Parameter& tensor, ComputeLayout::Place place) {
  const kernels::Matrix& value = tensor.value;
  if (value.rows == 1 || value.cols == place.stride)
    return addDenseTiles(tiles, tensor.offset, place.offset, value.size());
  const int step = std::max(1, WeightTile::kMaxWeights / value.cols);
  for (int row = 0; row < value.rows; row += step) {
    const std::size_t saved = tensor.offset + static_cast<std::size_t>(row) * value.cols;
    const std::size_t compute = place.offset + static_cast<std::size_t>(row) * place.stride;
    if (step == 1) {
      addDenseTiles(tiles, saved, compute, value.cols);
    } else {
      tiles.push_back({saved, compute, std::min(step, value.rows - row) * value.cols, value.cols,
                       place.stride});
    }
  }
}

}  // namespace

ComputeLayout::ComputeLayout(std::span<Parameter* const> tensors) : places(tensors.size()) {
  std::vector<Panel> panels = panelsOf(tensors);
  // Clang 14 can't compile the result of the ranges version with GCC 12's library.
  std::stable_partition(panels.begin(), panels.end(),
                        [](const Panel& panel) { return !panel.gradientIsSet; });
  for (const Panel& panel : panels) {
    const GradientRange range{
        size, size + roundUpTo(static_cast<std::size_t>(panel.rows) * panel.cols, kPanelAlignment)};
    std::size_t offset = size;
    for (const std::size_t member : panel.members) {
      places[member] = {offset, panel.cols, range};
      addTiles(tiles, *tensors[member], places[member]);
      offset += tensors[member]->value.cols;
    }
    size = range.end;
    if (!panel.gradientIsSet) summedSize = size;
  }
}

}  // namespace fermata::trainer
