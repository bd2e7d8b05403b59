#include <yaml-cpp/yaml.h>

#include "checkpoint/versioned_yaml.hpp"
#include "fermata/schedule.hpp"

namespace fermata {
namespace {

constexpr std::uint64_t kSchedulerFileVersion = 1;

/// Visits each stored count with its key, for both writing and reading.
template <class AnyProgress, class Visit>
void forEachCount(AnyProgress& progress, Visit visit) {
  visit("updates", progress.updates);
  visit("labels", progress.labels);
  visit("samples-in-epoch", progress.samplesInEpoch);
  visit("epoch", progress.cursor.epoch);
  visit("window", progress.cursor.window);
  visit("batch", progress.cursor.batch);
}

/// Visits each flag with its key. A flag is stored only when it is true.
template <class AnyProgress, class Visit>
void forEachMark(AnyProgress& progress, Visit visit) {
  visit("validation-due", progress.validationDue);
  visit("save-due", progress.saveDue);
  visit("validated", progress.validated);
}

}  // namespace

std::uint64_t Progress::in(Unit unit) const {
  if (unit == Unit::Updates) return updates;
  return unit == Unit::Labels ? labels : cursor.epoch;
}

std::string formatProgress(const Progress& progress) {
  std::string yaml = "version: " + std::to_string(kSchedulerFileVersion) + "\n";
  forEachCount(progress, [&](const std::string& key, std::uint64_t count) {
    yaml += key + ": " + std::to_string(count) + "\n";
  });
  yaml += progress.finished ? "finished: true\n" : "finished: false\n";
  forEachMark(progress, [&](const std::string& key, bool mark) {
    if (mark) yaml += key + ": true\n";
  });
  return yaml;
}

Progress parseProgress(std::string_view yaml) {
  try {
    const YAML::Node root = YAML::Load(std::string(yaml));
    requireVersion(root, kSchedulerFileVersion, "the saved progress");
    Progress progress;
    forEachCount(progress,
                 [&](const char* key, std::uint64_t& count) { count = countIn(root[key]); });
    progress.finished = root["finished"].as<bool>();
    forEachMark(progress, [&](const char* key, bool& mark) { mark = root[key].as<bool>(false); });
    return progress;
  } catch (const YAML::Exception& error) {
    throw InputError("the saved progress is malformed: " + error.msg);
  }
}

}  // namespace fermata
