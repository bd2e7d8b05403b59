// The options that say which checkpoints are kept and where they are copied, and what a save may
// use.
#include "trainer/commands/file_collisions.hpp"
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
      "Threads that write and read checkpoints. By default one for each CPU, up to 16"},
     {"mirror", File, "DEST", nullptr,
      "Copy checkpoints to this folder, or to s3://, gs:// or az://, and resume from there"},
     {"mirror-timeout", Value, "TIME", nullptr,
      "How long a start or an end keeps trying a mirror that fails. By default 30 s"}}};

namespace {

void readMirrorOptions(const Options& options, TrainSettings& train) {
  if (options.has("mirror-timeout")) train.mirrorTimeout = options.duration("mirror-timeout");
  if (!options.has("mirror")) return;
  train.mirror = options.text("mirror");
  // An unset variable in a job file must not cost the run its mirror.
  if (train.mirror.empty()) throw options.error("mirror", "needs a folder or a URL");
  requireApartFromRun(options, "mirror");
  if (train.startAfresh) {
    throw options.error("no-reload",
                        "can't go with --mirror, since each new machine would start afresh. Give "
                        "a new run a new --model and a new --mirror");
  }
}

}  // namespace

void readSavingOptions(const Options& options, TrainSettings& train) {
  if (options.has("keep-checkpoints")) train.store.keepLast = options.size("keep-checkpoints", 2);
  if (options.has("keep-every"))
    train.schedule.keepEvery = options.parse("keep-every", parseAmount, options.text("keep-every"));
  if (options.has("snapshot-memory"))
    train.store.snapshotBytes = std::uint64_t{1'000'000} * options.size("snapshot-memory", 0);
  if (options.has("save-threads")) train.store.lanes = options.integer("save-threads", 1, 64);
  readMirrorOptions(options, train);
}

}  // namespace fermata::trainer
