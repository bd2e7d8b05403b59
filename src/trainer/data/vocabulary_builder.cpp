#include "trainer/data/vocabulary_builder.hpp"

#include <fmt/format.h>
#include <sentencepiece_trainer.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory_resource>
#include <random>
#include <system_error>
#include <tuple>
#include <unordered_map>

#include "base/digest.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/yaml_text.hpp"
#include "workers/subprocess.hpp"

namespace fermata::trainer {
namespace {

constexpr std::size_t kLongestPlainKey = 1000;  // YAML allows 1,024 characters.

/// Whether a vocabulary in the format of `file` can store this word and read it back unchanged.
bool canHold(const Path& file, std::string_view word) {
  if (word.size() > kLongestPlainKey / 8 && file.extension() == ".json")
    return jsonText(word).size() <= kLongestPlainKey;
  // In a plain list, a carriage return would be read as part of the line's end, and a byte order
  // mark would be skipped.
  return (!word.ends_with('\r') && !word.starts_with("\xEF\xBB\xBF")) || isMappingFile(file);
}

/// Returns the words sorted by falling count, and then by spelling.
std::vector<std::string> commonestWords(const Path& file, const Sentences& sentences, int most,
                                        const StopToken& stop, const Reporter& reporter) {
  // The whole table is in the arena and is never destroyed, because freeing millions of entries one
  // by one would delay a stop for seconds.
  using Counts = std::pmr::unordered_map<std::string_view, std::uint64_t>;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::polymorphic_allocator<char> allocator(&arena);
  Counts& counts = *allocator.new_object<Counts>();
  sentences([&](const std::string& sentence) {
    forEachWord(sentence, [&](std::string_view word) {
      auto entry = counts.find(word);
      if (entry == counts.end()) {
        char* copy = allocator.allocate(word.size());
        entry = counts.emplace(std::string_view(copy, word.copy(copy, word.size())), 0).first;
      }
      ++entry->second;
    });
  });
  std::vector<std::string> words{"</s>", "<unk>"};
  for (const std::string& special : words) counts.erase(special);
  if (counts.empty()) throw InputError("there is no text to build a vocabulary from");

  std::vector<const Counts::value_type*> ranked;
  ranked.reserve(counts.size());
  for (const auto& entry : counts) {
    stop.throwIfStopped();
    if (canHold(file, entry.first)) ranked.push_back(&entry);
  }
  if (ranked.size() < counts.size()) {
    reporter.warn(fmt::format("'{}' leaves out {} words that only a .yml vocabulary can hold",
                              file.string(), counts.size() - ranked.size()));
  }
  std::ranges::sort(ranked, [&](const auto* a, const auto* b) {
    stop.throwIfStopped();
    return std::tie(b->second, a->first) < std::tie(a->second, b->first);
  });
  ranked.resize(std::min<std::size_t>(ranked.size(), (most > 0 ? most : Vocabulary::kMaxSize) - 2));
  for (const auto* entry : ranked) words.emplace_back(entry->first);
  return words;
}

/// Writes one entry on each line, which is what CTranslate2 expects of YAML.
std::string formatWords(const Path& file, const std::vector<std::string>& words,
                        const StopToken& stop) {
  const bool json = file.extension() == ".json";
  constexpr std::string_view kJsonEnding = "\n}\n";
  std::string content = json ? "{\n" : "";
  for (std::size_t id = 0; id < words.size(); ++id) {
    stop.throwIfStopped();
    if (!isMappingFile(file)) {
      content += words[id] + "\n";
      continue;
    }
    if (json) {
      content += fmt::format("{}{}: {}", id > 0 ? ",\n" : "", jsonText(words[id]), id);
    } else if (const std::string key = yamlText(words[id]); key.size() > kLongestPlainKey) {
      content += fmt::format("? {}\n: {}\n", key, id);
    } else {
      content += fmt::format("{}: {}\n", key, id);
    }
    if (content.size() + kJsonEnding.size() > kLargestFlatYaml) {
      throw InputError(fmt::format(
          "'{}' would have {} words, and only {} fit into the 64 MiB that YAML or JSON may have. "
          "Give it a size, or another ending",
          file.string(), words.size(), id));
    }
  }
  return json ? content.append(kJsonEnding) : content;
}

class SampledSentences final : public sentencepiece::SentenceIterator {
 public:
  SampledSentences(const Sentences& sentences, std::uint64_t most) {
    std::mt19937_64 random(1);
    std::uint64_t seen = 0;
    sentences([&](const std::string& sentence) {
      if (sentence.empty()) return;
      if (++seen <= most || most == 0) {
        kept_.push_back(sentence);
      } else if (const std::uint64_t place = random() % seen; place < most) {
        kept_[place] = sentence;
      }
    });
  }

  bool done() const override { return next_ == kept_.size(); }
  void Next() override { ++next_; }
  const std::string& value() const override { return kept_[next_]; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  std::vector<std::string> kept_;
  std::size_t next_ = 0;
};

std::string trainSentencePiece(const Sentences& sentences, const VocabularyRecipe& recipe,
                               const StopToken& stop) {
  SampledSentences sample(sentences, recipe.sentencePieceLines);
  if (sample.done()) throw InputError("there is no text to build a vocabulary from");
  // The result depends on the number of threads, so that number is the same on every machine.
  std::string options = fmt::format(
      "--bos_id=-1 --eos_id=0 --unk_id=1 --vocab_size={} --max_sentence_length=2048 "
      "--num_threads=16 "
      "--minloglevel=2 {}",
      recipe.size > 0 ? recipe.size : 32000, recipe.sentencePieceOptions);
  normaliseSpaces(options);
  const auto train = [&] {
    std::string model;
    const auto status = sentencepiece::SentencePieceTrainer::Train(options, &sample, &model);
    if (!status.ok()) throw InputError(status.error_message());
    return model;
  };
  const WorkerResult result = runInChild(train, stop);
  if (result.succeeded()) return result.output;
  if (result.signal != 0) {
    if (!stop.sleepFor(kPreemptionLag)) throw Stopped();
    throw std::runtime_error("SentencePiece's trainer " + result.ending());
  }
  // SentencePiece's messages start with a place in its source, and the failed check in brackets.
  const std::size_t bracket = result.output.rfind("] ");
  const bool explained = bracket != std::string::npos && bracket + 2 < result.output.size();
  throw InputError(fmt::format(
      "SentencePiece can't build the vocabulary; check its size and --sentencepiece-options: {}",
      explained ? result.output.substr(bracket + 2) : result.output));
}

/// The vocabulary's own name may be too long to be a part of another.
std::string prefixOfTemporaries(const Path& target) {
  return digestOf(target.filename().string()) + "-";
}

/// Once the vocabulary exists, no temporary file for it is needed, whichever run has made it.
void removeTemporaries(const Path& target) {
  namespace fs = std::filesystem;
  const std::string pattern = prefixOfTemporaries(target) + "????????" + kTemporaryEnding;
  std::error_code error;
  for (fs::directory_iterator entry(directoryOf(target), error), end; entry != end;
       entry.increment(error)) {
    if (matches(pattern, entry->path().filename())) ::unlink(entry->path().c_str());
  }
}

/// A kill between the link and the removal leaves the temporary file as a second name.
void removeSecondName(const Path& vocabulary) {
  struct stat status {};
  if (::stat(vocabulary.c_str(), &status) == 0 && status.st_nlink > 1)
    removeTemporaries(resolved(vocabulary));
}

}  // namespace

std::string buildVocabulary(const Path& file, const Sentences& sentences,
                            const VocabularyRecipe& recipe, const StopToken& stop,
                            const Reporter& reporter) {
  if (file.extension() != ".spm")
    return formatWords(file, commonestWords(file, sentences, recipe.size, stop, reporter), stop);
  std::string model = trainSentencePiece(sentences, recipe, stop);
  parseSentencePiece(model, file, 0);  // Its options may have taken </s> out.
  return model;
}

bool storeVocabulary(const Path& file, const std::string& content) {
  FileSystem& files = FileSystem::posix();
  const Path target = resolved(file);
  // Other runs may be storing the same vocabulary. The first to finish wins.
  const Path temporary =
      directoryOf(target) / fmt::format("{}{:08x}{}", prefixOfTemporaries(target),
                                        std::random_device()(), kTemporaryEnding);
  bool stored = true;
  std::error_code ignored;
  try {
    const auto output = files.create(temporary);
    output->append(bytesOf(content));
    output->sync();
    if (!files.link(temporary, target)) {
      stored = !files.exists(target);
      if (stored) files.rename(temporary, target);
    }
    files.syncDirectory(directoryOf(target));
  } catch (const std::system_error& error) {
    stored = false;
    // The winner may also have removed our temporary file.
    const bool mayHaveLost = error.code() == std::errc::file_exists ||
                             error.code() == std::errc::no_such_file_or_directory;
    if (!mayHaveLost || !std::filesystem::exists(target, ignored)) {
      std::filesystem::remove(temporary, ignored);
      throw SaveError(fmt::format("the vocabulary '{}': {}", file.string(), error.what()));
    }
  }
  removeTemporaries(target);
  return stored;
}

void buildMissingVocabularies(const VocabularyFiles& vocabularies, const TextFiles& text,
                              VocabularyRecipe recipe, const StopToken& stop,
                              const Reporter& reporter) {
  for (const int side : {0, 1}) {
    const Path& file = vocabularies.paths[side];
    removeSecondName(file);
    if (::access(file.c_str(), F_OK) == 0 || file.extension() == ".model") continue;
    if (text.isStream() || ::access(directoryOf(file).c_str(), W_OK) != 0) {
      throw InputError(fmt::format(
          "the vocabulary '{}' doesn't exist, and can't be built {}", file.string(),
          text.isStream() ? "from a stream; make it with 'fermata vocab'" : "in that folder"));
    }
    const bool joint = vocabularies.paths[0] == vocabularies.paths[1];
    const auto sentences = [&](const std::function<void(const std::string&)>& visit) {
      PairReader reader(text);
      std::uint64_t bad = 0;
      for (TextPair pair; reader.nextGood(pair, bad, stop);) {
        visit(pair[side]);
        if (joint) visit(pair[1]);
        if (reader.line() % 4096 == 0)
          reporter.progress("Reading for the vocabulary", reader.share());
      }
      reporter.progress("Reading for the vocabulary", 1);
    };
    reporter.info(fmt::format(
        "[data] Building the vocabulary '{}'. After a stop, this starts again", file.string()));
    recipe.size =
        joint ? std::max(vocabularies.sizes[0], vocabularies.sizes[1]) : vocabularies.sizes[side];
    storeVocabulary(file, buildVocabulary(file, sentences, recipe, stop, reporter));
  }
}

}  // namespace fermata::trainer
