#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>

namespace fermata {

/// One line, with the keys and values that `members` emits. YAML's flow style with quoted strings
/// is JSON.
inline std::string jsonObject(const std::function<void(YAML::Emitter&)>& members) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeAsJson);
  out.SetStringFormat(YAML::DoubleQuoted);
  out.SetNullFormat(YAML::LowerNull);
  out << YAML::Flow << YAML::BeginMap;
  members(out);
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace fermata
