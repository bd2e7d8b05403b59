// This is a minimal binding for C or Python, which shows that the API allows one. The module is
// loaded at run time, its interface has only plain types, and no exception crosses that interface
// in either direction.
#include <cstdio>
#include <stdexcept>

#include "fermata/fermata.hpp"

extern "C" {

/// Each callback returns 0 on success.
struct Callbacks {
  int (*build)(std::uint64_t epoch, std::uint64_t index, double* batch);
  int (*compute)(double batch, std::uint64_t update);
  int (*apply)();
  int (*save)(const char* file);
  int (*load)(const char* file);
};

}  // extern "C"

namespace {

void check(int result) {
  if (result != 0) throw std::runtime_error("a callback has failed");
}

struct ForeignJob final : fermata::Job<double> {
  explicit ForeignJob(const Callbacks& given) : callbacks(given) {}

  fermata::BatchSize compute(const double& batch, const fermata::Step& step,
                             const fermata::StopToken& /*stop*/) override {
    check(callbacks.compute(batch, step.update));
    return {};
  }
  void apply(const fermata::Step& /*step*/) override { check(callbacks.apply()); }
  void save(fermata::Draft& draft, const fermata::SaveRequest& /*request*/) override {
    draft.writeFile("state",
                    [&](const fermata::Path& file) { check(callbacks.save(file.c_str())); });
  }

  const Callbacks& callbacks;
};

}  // namespace

extern "C" {

void* catchSignals() { return new fermata::SignalHandlers; }
void releaseSignals(void* handlers) { delete static_cast<fermata::SignalHandlers*>(handlers); }

/// Returns the exit status.
int train(const char* folder, std::uint64_t updates, const Callbacks* callbacks, char* error,
          std::size_t room) try {
  fermata::StopSource stop;
  fermata::CheckpointStore store(folder, stop.token());
  const std::optional<fermata::Generation> saved = store.latest();
  if (saved) check(callbacks->load(saved->path("state").c_str()));
  const auto build = [&](std::uint64_t epoch, std::size_t index) {
    double batch = 0;
    check(callbacks->build(epoch, index, &batch));
    return batch;
  };
  ForeignJob job(*callbacks);
  return fermata::Scheduler({.endAfter = {{updates}}}, store, stop)
      .run(job, fermata::indexedBatches(7, build), fermata::savedProgress(saved))
      .exitStatus();
} catch (const std::exception& thrown) {
  std::snprintf(error, room, "%s", thrown.what());
  return fermata::exitStatusFor(thrown);
}

}  // extern "C"
