// A vocabulary that is a SentencePiece model, and splits raw text itself.
#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <stdexcept>

#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {
namespace {

class SentencePieceVocabulary final : public Vocabulary {
 public:
  SentencePieceVocabulary(const std::string& content, const Path& file, int wantedSize) {
    const auto refusal = [&](std::string_view why) {
      return InputError(fmt::format("the vocabulary '{}' {}", file.string(), why));
    };
    if (!parse(content)) {
      throw refusal("is not a SentencePiece model");
    }
    if (model_.eos_id() < 0)
      throw refusal("lacks </s>: train it with --eos_id=0 --unk_id=1 --bos_id=-1");
    if (wantedSize > 0 && wantedSize != size()) {
      throw refusal(fmt::format("has {} pieces, but --dim-vocabs asks for {}", size(), wantedSize));
    }
  }

  int size() const override { return model_.GetPieceSize(); }
  Token end() const override { return model_.eos_id(); }
  Token unknown() const override { return model_.unk_id(); }

  std::vector<Token> controlBytes() const override {
    std::vector<Token> tokens;
    for (int byte = 0; byte < ' '; ++byte) {
      const Token token = model_.PieceToId(fmt::format("<0x{:02X}>", byte));
      if (model_.IsByte(token)) tokens.push_back(token);
    }
    return tokens;
  }

  std::vector<float> unigramScores() const override {
    // The library doesn't tell a model's type, but only a unigram model can list segmentations.
    if (std::vector<std::vector<int>> ids; !model_.NBestEncode("a", 2, &ids).ok()) return {};
    std::vector<float> scores(size());
    for (Token token = 0; token < size(); ++token) {
      const bool isSpecial = model_.IsUnknown(token) || model_.IsControl(token) ||
                             model_.IsUnused(token) || model_.IsByte(token);
      if (!isSpecial) scores[token] = model_.GetScore(token);
    }
    return scores;
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    std::vector<int> ids;
    if (const auto status = model_.Encode({text.data(), text.size()}, &ids); !status.ok()) {
      throw std::runtime_error("SentencePiece failed: " + status.ToString());
    }
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }

  std::string decode(std::span<const Token> tokens) const override {
    return asOneLine(model_.DecodeIds({tokens.begin(), tokens.end()}));
  }

  bool splitsText() const override { return true; }

  std::string_view spelling(Token token) const override { return model_.IdToPiece(token); }

 private:
  bool parse(const std::string& content) {
    try {
      return model_.LoadFromSerializedProto(content).ok();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception&) {
      // SentencePiece's trie throws, for example if a piece starts with NUL.
      return false;
    }
  }

  sentencepiece::SentencePieceProcessor model_;
};

}  // namespace

std::unique_ptr<Vocabulary> parseSentencePiece(const std::string& content, const Path& file,
                                               int size) {
  return std::make_unique<SentencePieceVocabulary>(content, file, size);
}

}  // namespace fermata::trainer
