#pragma once

#include <algorithm>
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

/// Any number of threads may use one.
class Vocabulary {
 public:
  static constexpr Token kEnd = 0;      ///< `</s>`
  static constexpr Token kUnknown = 1;  ///< `<unk>`
  static constexpr int kLargest = 1 << 24;

  /// Goes by the file's ending: `.spm` for SentencePiece; `.yml`, `.yaml` or `.json` for a mapping
  /// from token to id; otherwise one token a line. A `size` above 0 cuts or pads a list of tokens,
  /// and must be that of a SentencePiece model. Throws `InputError` or `Stopped`.
  static std::unique_ptr<Vocabulary> load(const Path& file, int size, const StopToken& stop);

  virtual ~Vocabulary() = default;
  virtual int size() const = 0;
  /// Appends the tokens of `text`, without `kEnd`.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;
  /// One line of text. `tokens` don't end in `kEnd`.
  virtual std::string decode(std::span<const Token> tokens) const = 0;
  /// Whether it takes raw text, and not words between spaces.
  virtual bool splitsText() const = 0;
  /// Empty for an id that no token has.
  virtual std::string_view spelling(Token token) const = 0;

  /// Of what each id means, whatever the file's format. Throws `Stopped`.
  std::string checksum(const StopToken& stop) const;

 protected:
  /// A model can spell a line break, say from bytes, which would shift all later lines.
  static std::string asOneLine(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
    return text;
  }
};

/// Whether the ending is that of a mapping from token to id.
bool isMappingFile(const Path& file);

}  // namespace fermata::trainer
