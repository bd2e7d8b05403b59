#include "trainer/formats/flat_yaml.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <map>
#include <sstream>

#include "base/number.hpp"
#include "trainer/formats/line_reader.hpp"
#include "trainer/formats/yaml_text.hpp"

namespace fermata::trainer {
namespace {

/// JSON is valid YAML, except that it writes a character beyond U+FFFF as two escapes (a surrogate
/// pair). This function joins each such pair into one YAML escape.
std::string joinSurrogates(std::string_view json, const StopToken& stop) {
  const auto unitAt = [&](std::size_t at) {
    if (at + 6 > json.size() || json.substr(at, 2) != "\\u") return 0;
    return parseNumber<int>(json.substr(at + 2, 4), 16).value_or(0);
  };
  const auto inRange = [](int offset) { return offset >= 0 && offset < 0x400; };
  std::string yaml;
  while (!json.empty()) {
    stop.throwIfStopped();
    const int high = unitAt(0) - 0xD800;
    const int low = unitAt(6) - 0xDC00;
    if (inRange(high) && inRange(low)) {
      yaml += fmt::format("\\U{:08x}", 0x10000 + high * 0x400 + low);
      json.remove_prefix(12);
    } else {
      // An escape is copied whole, so that an escaped backslash can't start another.
      const std::string_view piece = json.substr(0, json[0] == '\\' ? 2 : json.find('\\'));
      yaml += piece;
      json.remove_prefix(piece.size());
    }
  }
  return yaml;
}

/// A text buffer that ends early on a stop. It is needed because the parser scans a whole JSON
/// object before it reports its first event.
class StoppableText final : public std::stringbuf {
 public:
  StoppableText(const std::string& text, const StopToken& stop)
      : std::stringbuf(text), stop_(stop) {}

 private:
  std::streamsize xsgetn(char* to, std::streamsize count) override {
    return stop_.stopRequested() ? 0 : std::stringbuf::xsgetn(to, count);
  }

  const StopToken& stop_;
};

/// Takes the parser's events one at a time, so that a stop or an error ends the reading there.
class Collector final : public YAML::EventHandler {
 public:
  Collector(const Path& file, std::string_view text, const StopToken& stop,
            const std::function<void(const YamlEntry&)>& visit)
      : file_(file), text_(text), stop_(stop), visit_(visit) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // Some stray characters make the parser report empty documents for ever.
    if (mark.pos == documentStart_) refuse(mark);
    documentStart_ = mark.pos;
  }
  void OnDocumentEnd() override {}

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    if (expecting_ != Expecting::Map) refuse(mark);
    expecting_ = Expecting::Key;
  }
  void OnMapEnd() override { expecting_ = Expecting::Nothing; }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    if (expecting_ != Expecting::Value) refuse(mark);
    expecting_ = Expecting::Item;
    listAnchor_ = anchor;
  }
  void OnSequenceEnd() override {
    if (listAnchor_ != YAML::NullAnchor) anchors_[listAnchor_] = entry_.values;
    finishEntry();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& written) override {
    const std::string value = tag == "tag:yaml.org,2002:binary" ? fromBase64(written) : written;
    if (anchor != YAML::NullAnchor) anchors_[anchor] = {value};
    if (expecting_ == Expecting::Key) {
      entry_ = {value, {}, lineOf(mark)};
      expecting_ = Expecting::Value;
    } else {
      addValues(mark, {value});
    }
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (expecting_ == Expecting::Item && anchors_[anchor].size() != 1) refuse(mark);
    addValues(mark, anchors_[anchor]);
  }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (expecting_ == Expecting::Map || expecting_ == Expecting::Nothing) return;
    if (expecting_ == Expecting::Value) return addValues(mark, {});
    // The parser doesn't say how a null was spelt, but in a vocabulary these are different words.
    const std::string_view source = text_.substr(std::min<std::size_t>(mark.pos, text_.size()));
    for (const char* spelling : {"null", "Null", "NULL", "~"}) {
      if (source.starts_with(spelling)) return OnScalar(mark, "", anchor, spelling);
    }
    refuse(mark);
  }

 private:
  enum class Expecting { Map, Key, Value, Item, Nothing };

  static std::uint64_t lineOf(const YAML::Mark& mark) { return mark.line + 1; }

  [[noreturn]] void refuse(const YAML::Mark& mark) const {
    stop_.throwIfStopped();
    if (expecting_ == Expecting::Value || expecting_ == Expecting::Item) {
      throw errorAt(file_, lineOf(mark), "'" + entry_.key + "' needs a value or a list of values");
    }
    throw errorAt(file_, lineOf(mark), "expected one YAML mapping, with lines like 'name: value'");
  }

  void addValues(const YAML::Mark& mark, const std::vector<std::string>& values) {
    stop_.throwIfStopped();
    if (expecting_ != Expecting::Value && expecting_ != Expecting::Item) refuse(mark);
    entry_.values.insert(entry_.values.end(), values.begin(), values.end());
    if (expecting_ == Expecting::Value) finishEntry();
  }

  void finishEntry() {
    visit_(entry_);
    expecting_ = Expecting::Key;
  }

  const Path& file_;
  std::string_view text_;
  const StopToken& stop_;
  const std::function<void(const YamlEntry&)>& visit_;

  Expecting expecting_ = Expecting::Map;
  YamlEntry entry_;
  int documentStart_ = -1;
  YAML::anchor_t listAnchor_ = YAML::NullAnchor;
  std::map<YAML::anchor_t, std::vector<std::string>> anchors_;
};

/// `prepare` may change each line before it is parsed.
template <class Prepare>
void readMapping(const Path& file, bool checksUtf8, const StopToken& stop, const Prepare& prepare,
                 const std::function<void(const YamlEntry&)>& visit) {
  std::string text;
  // JSON may be all on one line.
  LineReader reader(file, {.longestLine = kLargestFlatYaml, .checksUtf8 = checksUtf8});
  std::size_t size = 0;
  for (std::string line; reader.next(line, stop);) {
    size += line.size() + 1;
    prepare(line, reader.count());
    text.append(line).push_back('\n');
    if (size > kLargestFlatYaml) throw errorAt(file, reader.count(), "the file is over 64 MiB");
  }
  const bool isJson = file.extension() == ".json";
  if (isJson) text = joinSurrogates(text, stop);
  try {
    StoppableText source(text, stop);
    std::istream input(&source);
    YAML::Parser parser(input);
    Collector collector(file, text, stop, visit);
    while (parser.HandleNextDocument(collector)) {
    }
  } catch (const YAML::Exception& error) {
    stop.throwIfStopped();
    throw errorAt(file, error.mark.line + 1,
                  (isJson ? "not valid JSON: " : "not valid YAML: ") + error.msg);
  }
  stop.throwIfStopped();
}

}  // namespace

void readFlatYaml(const Path& file, const StopToken& stop,
                  const std::function<void(const YamlEntry&)>& visit) {
  readMapping(
      file, /*checksUtf8=*/true, stop, [](const auto& /*line*/, auto /*number*/) {}, visit);
}

void readYamlVocabulary(const Path& file, const StopToken& stop,
                        const std::function<void(const YamlEntry&)>& visit) {
  const auto prepare = [&](std::string& line, std::uint64_t number) {
    for (std::size_t at = 0; (at = line.find("\xC1\xBF", at)) != std::string::npos;) {
      stop.throwIfStopped();
      line.replace(at, 2, "\x7F");
    }
    // YAML limits a key to 1,024 characters, but not a value.
    const std::size_t colon = line.size() > 1000 ? line.rfind(": ") : std::string::npos;
    if (colon == std::string::npos || line.find(' ') < colon || line[0] == '{' || line[0] == '#')
      return;
    try {
      visit(
          {YAML::Load(line.substr(0, colon)).as<std::string>(), {line.substr(colon + 2)}, number});
    } catch (const YAML::Exception& error) {
      throw errorAt(file, number, "not valid YAML: " + error.msg);
    }
    line.clear();
  };
  readMapping(file, /*checksUtf8=*/false, stop, prepare, visit);
}

}  // namespace fermata::trainer
