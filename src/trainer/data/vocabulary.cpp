#include "trainer/data/vocabulary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "trainer/data/sentencepiece_vocabulary.hpp"
#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/line_reader.hpp"
#include "trainer/formats/number.hpp"

namespace fermata::trainer {
namespace {

/// For text that is already split into tokens by spaces.
class WordVocabulary final : public Vocabulary {
 public:
  WordVocabulary(Path file, int size, const StopToken& stop) : file_(std::move(file)) {
    const Path ending = file_.extension();
    if (ending == ".yml" || ending == ".yaml" || ending == ".json") {
      readMapping(stop);
    } else {
      readList(stop);
    }
    requireId("</s>", kEnd);
    requireId("<unk>", kUnknown);
    size_ = size > 0 ? size : static_cast<int>(taken_.size());
  }

  int size() const override { return size_; }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    while (!text.empty()) {
      const std::string_view word = text.substr(0, text.find(' '));
      text.remove_prefix(std::min(text.size(), word.size() + 1));
      if (word.empty()) continue;
      const auto found = ids_.find(word);
      tokens.push_back(found != ids_.end() && found->second < size_ ? found->second : kUnknown);
    }
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void readMapping(const StopToken& stop) {
    readFlatYaml(file_, stop, [&](const YamlEntry& entry) {
      const auto id = entry.values.size() == 1 ? parseNumber<Token>(entry.values[0]) : std::nullopt;
      add(entry.key, id.value_or(-1), entry.line);
    });
  }

  void readList(const StopToken& stop) {
    LineReader reader(file_);
    for (std::string line; reader.next(line, stop);) {
      line.erase(line.find_last_not_of(' ') + 1).erase(0, line.find_first_not_of(' '));
      if (line.empty()) continue;
      if (reader.count() != ids_.size() + 1) {
        throw errorAt(file_, ids_.size() + 1, "a blank line would shift the ids that follow it");
      }
      add(line, static_cast<Token>(ids_.size()), reader.count());
    }
  }

  void add(const std::string& word, Token id, std::uint64_t line) {
    if (id < 0 || id >= kLargest) {
      throw errorAt(file_, line, fmt::format("'{}' needs an id from 0 to {}", word, kLargest - 1));
    }
    taken_.resize(std::max<std::size_t>(taken_.size(), id + 1));
    if (taken_[id]) throw errorAt(file_, line, fmt::format("id {} is given twice", id));
    taken_[id] = true;
    if (!ids_.emplace(word, id).second) {
      throw errorAt(file_, line, fmt::format("'{}' is listed twice", word));
    }
  }

  void requireId(std::string_view word, Token id) const {
    if (const auto found = ids_.find(word); found == ids_.end() || found->second != id) {
      throw InputError(
          fmt::format("the vocabulary '{}' must give {} the id {}", file_.string(), word, id));
    }
  }

  Path file_;
  std::unordered_map<std::string, Token, Hash, std::equal_to<>> ids_;
  std::vector<bool> taken_;  // By id.
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Vocabulary> Vocabulary::load(const Path& file, int size, const StopToken& stop) {
  if (file.extension() == ".spm") return loadSentencePiece(file, size);
  return std::make_unique<WordVocabulary>(file, size, stop);
}

}  // namespace fermata::trainer
