#include <yaml-cpp/yaml.h>

#include "fermata/schedule.hpp"

namespace fermata {
namespace {

constexpr int kVersion = 1;

/// Visits each stored field with its key, for both writing and reading.
template <class AnyProgress, class Visit>
void forEachField(AnyProgress& progress, Visit visit) {
  visit("updates", progress.updates);
  visit("labels", progress.labels);
  visit("samples-in-epoch", progress.samplesInEpoch);
  visit("epoch", progress.cursor.epoch);
  visit("window", progress.cursor.window);
  visit("batch", progress.cursor.batch);
  visit("finished", progress.finished);
}

/// These are stored only when they are true.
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
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << kVersion;
  forEachField(progress, [&](const char* key, const auto& field) { out << key << field; });
  forEachMark(progress, [&](const char* key, bool mark) {
    if (mark) out << key << true;
  });
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

Progress parseProgress(std::string_view yaml) {
  try {
    const YAML::Node root = YAML::Load(std::string(yaml));
    if (const int version = root["version"].as<int>(); version != kVersion) {
      throw InputError("the saved progress has format version " + std::to_string(version) +
                       ", which needs a later release of Fermata");
    }
    Progress progress;
    forEachField(progress, [&]<class Field>(const char* key, Field& field) {
      field = root[key].as<Field>();
    });
    forEachMark(progress, [&](const char* key, bool& mark) { mark = root[key].as<bool>(false); });
    return progress;
  } catch (const YAML::Exception& error) {
    throw InputError("the saved progress is malformed: " + error.msg);
  }
}

}  // namespace fermata
