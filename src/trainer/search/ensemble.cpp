#include "trainer/search/ensemble.hpp"

#include <algorithm>

namespace fermata::trainer {
namespace {

template <class T>
const T* uploadForStep(Transformer& model, std::span<const T> values) {
  T* copy = model.memoryOfStep().array<T>(values.size());
  if (!values.empty()) model.parameters().backend().upload(std::as_bytes(values), copy);
  return copy;
}

}  // namespace

void Ensemble::beginSearch(const MicroBatch& microBatch) const {
  for (const Member& member : members_) member.model->beginSearch(microBatch);
}

std::vector<kernels::RankedWord> Ensemble::continueSearch(const SearchStep& step,
                                                          const WordChoice& choice) const {
  for (const Member& member : members_) member.model->continueSearch(step);
  const int rows = static_cast<int>(step.words.size());
  const std::size_t count = choice.count;
  std::vector<kernels::RankedWord> ranked(rows * count);
  auto* out = first().memoryOfStep().array<kernels::RankedWord>(ranked.size());
  const kernels::BannedWords banned{uploadForStep(first(), choice.banned),
                                    static_cast<int>(choice.banned.size())};
  const int atOnce = Output::rowsAtOnce(rows, kernels::Type::Float32);
  for (int row = 0; row < rows; row += atOnce) {
    rankRows(row, std::min(atOnce, rows - row), choice,
             {.banned = banned, .count = choice.count, .out = out + row * count});
  }
  first().parameters().backend().download(out, std::as_writable_bytes(std::span(ranked)));
  return ranked;
}

/// Fills in the rest of `op`, and launches it.
void Ensemble::rankRows(int firstRow, int rows, const WordChoice& choice, kernels::TopK op) const {
  kernels::Backend& backend = first().parameters().backend();
  Arena& arena = first().memoryOfStep();
  const Arena::Scope scope(arena);
  const int words = first().config().targetVocabulary;
  const auto newRoom = [&] {
    return arena.matrix(rows, Output::strideOfLogits(words), kernels::Type::Float32);
  };
  const Matrix room = newRoom();
  const bool isPlain = members_.size() == 1 && members_[0].weight == 1;
  op.normalise = isPlain && choice.normalise;
  op.logits = isPlain ? first().logitsOfStep(firstRow, room) : newRoom().columnRange(0, words);
  for (std::size_t i = 0; !isPlain && i < members_.size(); ++i) {
    backend.launch(kernels::AddLogSoftmax{members_[i].model->logitsOfStep(firstRow, room),
                                          members_[i].weight, choice.normalise, i > 0, op.logits});
  }
  if (!choice.noise.empty()) {
    op.order = (isPlain ? newRoom() : room).columnRange(0, words);
    backend.launch(kernels::AddGumbelNoise{
        op.logits, choice.temperature, uploadForStep(first(), choice.noise.subspan(firstRow, rows)),
        op.order});
  }
  backend.launch(op);
}

}  // namespace fermata::trainer
