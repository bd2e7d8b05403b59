// The options that say which checkpoints are kept, and what a save may use.
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kSavingOptions{
    "Checkpoints",
    {{"keep-checkpoints", Value, "N", nullptr, "Keep the last N checkpoints. By default 2"},
     {"keep-every", Value, "AMOUNT", nullptr,
      "Also save this often, and keep those checkpoints for good"},
     {"snapshot-memory", Value, "MB", nullptr,
      "The most that a periodic save copies, to let training go on. By default, what is free"},
     {"save-threads", Value, "N", nullptr,
      "Threads that write and read checkpoints. By default one for each CPU, up to 16"}}};

void readSavingOptions(const Options& options, TrainSettings& train) {
  if (options.has("keep-checkpoints")) train.store.keepLast = options.size("keep-checkpoints", 2);
  if (options.has("keep-every"))
    train.schedule.keepEvery = options.parse("keep-every", parseAmount, options.text("keep-every"));
  if (options.has("snapshot-memory"))
    train.store.snapshotBytes = std::uint64_t{1'000'000} * options.size("snapshot-memory", 0);
  if (options.has("save-threads")) train.store.lanes = options.integer("save-threads", 1, 64);
}

}  // namespace fermata::trainer
