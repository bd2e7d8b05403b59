#include "trainer/train/facts.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

namespace fermata::trainer {

Facts factsOf(const std::string& yaml) {
  try {
    Facts facts;
    for (const auto& entry : YAML::Load(yaml)) {
      std::string& value = facts[entry.first.as<std::string>()];
      value = entry.second.Scalar();
      if (!entry.second.IsSequence()) continue;
      for (const auto& item : entry.second) value += (value.empty() ? "" : " ") + item.Scalar();
    }
    return facts;
  } catch (const YAML::Exception&) {
    return {};
  }
}

std::vector<std::string> changedOptions(const Facts& before, const Facts& now) {
  std::vector<std::string> changes;
  for (const auto& [name, value] : now) {
    const auto earlier = before.find(name);
    if (earlier == before.end() || earlier->second == value) continue;
    changes.push_back(fmt::format("--{} is '{}' but was '{}'", name, value, earlier->second));
  }
  return changes;
}

}  // namespace fermata::trainer
