// Formats the JSON that commands print for --json.

#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>

namespace fermata {

/// Returns one line with an object whose keys and values `members` emits. YAML's flow style with
/// quoted strings is valid JSON.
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
