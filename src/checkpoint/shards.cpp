// Lets several ranks write into one draft. Each leaves the records of its files there, in the form
// of a manifest, and the leader merges them. Nothing counts until the leader's commit.
#include <random>
#include <stdexcept>

#include "base/save_error.hpp"
#include "checkpoint/draft_state.hpp"
#include "checkpoint/manifest.hpp"

namespace fermata {
namespace {

std::string recordsOfShard(int rank, std::uint32_t attempt) {
  return ".shard-" + std::to_string(rank) + "-" + std::to_string(attempt) + ".yml";
}

}  // namespace

DraftTicket Draft::ticket() {
  detail::DraftState& state = open();
  if (state.attempt == 0) {
    std::random_device entropy;
    state.attempt = std::uniform_int_distribution<std::int32_t>(1)(entropy);
  }
  return {state.generation.id, state.attempt};
}

Draft CheckpointStore::join(DraftTicket ticket, int rank, std::optional<Draft> earlier) {
  if (rank < 1 || ticket.attempt == 0)
    throw std::invalid_argument("only a rank above 0 can join a draft, with the leader's ticket");
  if (earlier && earlier->open().generation.id == ticket.id) {
    earlier->restart();
    earlier->state_->attempt = ticket.attempt;
    return std::move(*earlier);
  }
  earlier.reset();
  requireNoDraft();
  return {*this, emptyDraft(ticket.id), rank, ticket.attempt};
}

void Draft::submit() {
  detail::DraftState& state = open();
  if (state.rank == 0) throw std::logic_error("the leader commits; only other ranks submit");
  finishFiles();
  saving([&] {
    const std::string name = recordsOfShard(state.rank, state.attempt);
    state.syncAllBut(0);
    state.files().syncDirectory(state.generation.directory);
    // The records come last, and whole or not at all, so they prove that the files are durable.
    state.claim(name);
    writeIntoPlace(state.files(), detail::formatManifest(state.generation), state.pathOf(name));
  });
}

void Draft::gather(int ranks) {
  detail::DraftState& state = open();
  for (int rank = 1; rank < ranks; ++rank) {
    const std::string records = recordsOfShard(rank, state.attempt);
    add(records, [&] {
      const std::string subject = "the shard of rank " + std::to_string(rank);
      if (!state.files().exists(state.pathOf(records)))
        throw SaveError(subject + " is missing from '" + state.generation.directory.string() +
                        "'. All ranks must see the same folder");
      Generation shard;
      try {
        shard = detail::parseManifest(readFile(state.files(), state.pathOf(records)),
                                      state.generation.directory);
      } catch (const detail::Damaged& damage) {
        throw SaveError(subject + " is damaged: " + damage.what());
      }
      for (auto& [name, file] : shard.files) file.rank = rank;
      // Merging leaves behind any name that is taken.
      state.generation.files.merge(shard.files);
      state.generation.folders.merge(shard.folders);
      if (!shard.files.empty() || !shard.folders.empty())
        throw SaveError(subject + " has a file or folder with the same name as another rank's");
      state.files().remove(state.pathOf(records));
    });
  }
}

}  // namespace fermata
