// This file declares the mapping between text and token ids.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

using Token = std::int32_t;

/// A list of tokens, or a SentencePiece model. Any number of threads may use it at once.
class Vocabulary {
 public:
  static constexpr int kMaxSize = 1 << 24;

  /// Chooses the format by the file's extension: `.spm` for SentencePiece; `.yml`, `.yaml` or
  /// `.json` for a mapping from token to id; otherwise one token on each line. A `size` above 0
  /// truncates or pads a list of tokens, and must equal the size of a SentencePiece model. Throws
  /// `InputError` or `Stopped`.
  static std::unique_ptr<Vocabulary> load(const Path& file, int size, const StopToken& stop);

  virtual ~Vocabulary() = default;
  virtual int size() const = 0;
  /// These return the ids of `</s>` and `<unk>`.
  virtual Token end() const = 0;
  virtual Token unknown() const = 0;
  /// Returns SentencePiece's byte pieces for control characters, such as a line break.
  virtual std::vector<Token> controlBytes() const { return {}; }
  /// Returns the log probability of each piece of a SentencePiece model of the type unigram. It is
  /// 0 for a piece that is never split or joined. The result is empty for any other vocabulary.
  virtual std::vector<float> unigramScores() const { return {}; }
  /// Appends the tokens of `text`, without the end token.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;
  /// Returns one line of text. `tokens` must not include the end token.
  virtual std::string decode(std::span<const Token> tokens) const = 0;
  /// Whether the vocabulary takes raw text, instead of tokens that are separated by spaces.
  virtual bool splitsText() const = 0;
  /// Returns the token's text, or an empty string if no token has this id.
  virtual std::string_view spelling(Token token) const = 0;

  /// Returns a checksum of what each id means, regardless of the file's format. Throws `Stopped`.
  std::string checksum(const StopToken& stop) const;

 protected:
  /// Replaces line breaks by spaces. A model can produce a line break, for example from byte
  /// tokens, and that would shift all later lines of the output.
  static std::string asOneLine(std::string text) {
    std::ranges::replace_if(
        text, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    return text;
  }
};

/// Whether the file's extension is that of a mapping from token to id.
bool isMappingFile(const Path& file);

/// Implements `Vocabulary::load` for a SentencePiece model, given the content of its file.
std::unique_ptr<Vocabulary> parseSentencePiece(const std::string& content, const Path& file,
                                               int size);

struct VocabularyFiles {
  std::array<Path, 2> paths;
  std::array<int, 2> sizes{};  ///< A size of 0 means the size that the file has.
};

/// The source and target vocabularies, which may be the same one.
class Vocabularies {
 public:
  /// Throws the same errors as `Vocabulary::load`.
  Vocabularies(const VocabularyFiles& files, const StopToken& stop);

  const Vocabulary& operator[](std::size_t side) const { return *sides_[side]; }
  const Path& file(std::size_t side) const { return paths_[side]; }
  const std::array<std::string, 2>& checksums() const { return checksums_; }

 private:
  std::array<Path, 2> paths_;
  std::array<std::shared_ptr<const Vocabulary>, 2> sides_;
  std::array<std::string, 2> checksums_;
};

}  // namespace fermata::trainer
