#include "trainer/marian/option_values.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <set>

namespace fermata::trainer {

OptionValues optionValuesOf(const std::string& yaml) {
  try {
    OptionValues values;
    for (const auto& entry : YAML::Load(yaml)) {
      std::string& value = values[entry.first.as<std::string>()];
      value = entry.second.Scalar();
      if (!entry.second.IsSequence()) continue;
      for (const auto& item : entry.second) value += (value.empty() ? "" : " ") + item.Scalar();
    }
    return values;
  } catch (const YAML::Exception&) {
    return {};
  }
}

OptionValues optionsOfWholeRun(const std::string& yaml) {
  OptionValues options = optionValuesOf(yaml);
  for (const char* name :
       {"cpu-threads", "data-threads", "devices", "log", "no-nccl", "valid-log", "checkpoint-dir",
        "keep-checkpoints", "keep-every", "save-threads", "snapshot-memory"})
    options.erase(name);
  return options;
}

bool isOneOff(std::string_view name) {
  static const std::set<std::string_view> kOneOffs{
      // These say what one start does with the saved run.
      "no-reload", "no-restore-corpus", "no-optimizer-reload", "valid-reset-stalled",
      "valid-reset-all", "dump-config",
      // A copy of a run must not take over the original's mirror.
      "mirror", "mirror-timeout",
      // These say how one process is stopped, and how much it logs.
      "sigterm", "sigint", "sighup", "sigusr1", "sigusr2", "stop-exit-code", "time-limit",
      "stop-file", "stop-file-exit-code", "grace", "preemption-notice", "rank-timeout", "no-mpi",
      "quiet", "log-level"};
  return kOneOffs.contains(name);
}

std::vector<std::string> changedOptions(const OptionValues& before, const OptionValues& now) {
  std::vector<std::string> changes;
  for (const auto& [name, value] : now) {
    const auto earlier = before.find(name);
    if (earlier == before.end() || earlier->second == value) continue;
    changes.push_back(fmt::format("--{} is '{}' but was '{}'", name, value, earlier->second));
  }
  return changes;
}

}  // namespace fermata::trainer
