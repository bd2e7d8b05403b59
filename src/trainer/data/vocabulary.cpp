#include "trainer/data/vocabulary.hpp"

#include <fmt/format.h>
#include <utf8/checked.h>

#include <iterator>
#include <unordered_map>
#include <utility>

#include "base/number.hpp"
#include "base/text.hpp"
#include "fermata/checksum.hpp"
#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {
namespace {

/// A vocabulary for text whose tokens are already separated by spaces.
class WordVocabulary final : public Vocabulary {
 public:
  WordVocabulary(Path file, int size, const StopToken& stop) : file_(std::move(file)) {
    if (isMappingFile(file_)) {
      readMapping(stop);
    } else {
      readList(stop);
    }
    size_ = size > 0 ? size : static_cast<int>(words_.size());
    end_ = requiredId("</s>");
    unknown_ = requiredId("<unk>");
  }

  int size() const override { return size_; }
  Token end() const override { return end_; }
  Token unknown() const override { return unknown_; }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    forEachWord(text, [&](std::string_view word) {
      const auto found = ids_.find(word);
      tokens.push_back(found != ids_.end() && found->second < size_ ? found->second : unknown_);
    });
  }

  std::string decode(std::span<const Token> tokens) const override {
    std::string text;
    for (const Token token : tokens) {
      if (!text.empty()) text += ' ';
      text += spelling(spelling(token).empty() ? unknown_ : token);
    }
    text += ' ';  // The library throws if the text ends inside a character.
    std::string valid;
    utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
    valid.pop_back();
    return asOneLine(std::move(valid));
  }

  bool splitsText() const override { return false; }

  std::string_view spelling(Token token) const override {
    const bool listed = token < static_cast<Token>(words_.size()) && words_[token] != nullptr;
    return listed ? std::string_view(*words_[token]) : "";
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void readMapping(const StopToken& stop) {
    const auto read = file_.extension() == ".json" ? readFlatYaml : readYamlVocabulary;
    read(file_, stop, [&](const YamlEntry& entry) {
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
    if (id < 0 || id >= kMaxSize) {
      throw errorAt(file_, line, fmt::format("'{}' needs an id from 0 to {}", word, kMaxSize - 1));
    }
    words_.resize(std::max<std::size_t>(words_.size(), id + 1));
    if (words_[id] != nullptr) throw errorAt(file_, line, fmt::format("id {} is given twice", id));
    const auto [entry, isNew] = ids_.emplace(word, id);
    if (!isNew) throw errorAt(file_, line, fmt::format("'{}' is listed twice", word));
    words_[id] = &entry->first;
  }

  Token requiredId(std::string_view word) const {
    const auto found = ids_.find(word);
    if (found == ids_.end()) {
      throw InputError(
          fmt::format("the vocabulary '{}' lacks {}. It was read as {}, and its id 0 is '{:.40}'",
                      file_.string(), word, isMappingFile(file_) ? "a mapping" : "one token a line",
                      spelling(0)));
    }
    if (found->second < size_) return found->second;
    throw InputError(
        fmt::format("the vocabulary '{}' gives {} the id {}, which --dim-vocabs {} cuts off",
                    file_.string(), word, found->second, size_));
  }

  Path file_;
  std::unordered_map<std::string, Token, Hash, std::equal_to<>> ids_;
  std::vector<const std::string*> words_;  // Indexed by id. The strings are the keys of `ids_`.
  int size_ = 0;
  Token end_ = 0;
  Token unknown_ = 0;
};

}  // namespace

bool isMappingFile(const Path& file) {
  const Path ending = file.extension();
  return ending == ".yml" || ending == ".yaml" || ending == ".json";
}

std::unique_ptr<Vocabulary> Vocabulary::load(const Path& file, int size, const StopToken& stop) {
  requireReadableFile(file);
  if (file.extension() == ".spm")
    return parseSentencePiece(readFile(FileSystem::posix(), file), file, size);
  if (file.extension() == ".model") {
    throw InputError(fmt::format(
        "the vocabulary '{}' must end in .spm to be read as a SentencePiece model", file.string()));
  }
  return std::make_unique<WordVocabulary>(file, size, stop);
}

std::string Vocabulary::checksum(const StopToken& stop) const {
  Checksum checksum;
  for (Token token = 0; token < size(); ++token) {
    stop.throwIfStopped();
    checksum.append(bytesOf(spelling(token)));
    checksum.append(bytesOf("\n"));
  }
  return checksum.hex();
}

Vocabularies::Vocabularies(const VocabularyFiles& files, const StopToken& stop)
    : paths_(files.paths) {
  const bool joint = paths_[0] == paths_[1] && files.sizes[0] == files.sizes[1];
  sides_[0] = Vocabulary::load(paths_[0], files.sizes[0], stop);
  sides_[1] = joint ? sides_[0] : Vocabulary::load(paths_[1], files.sizes[1], stop);
  checksums_[0] = sides_[0]->checksum(stop);
  checksums_[1] = joint ? checksums_[0] : sides_[1]->checksum(stop);
}

}  // namespace fermata::trainer
