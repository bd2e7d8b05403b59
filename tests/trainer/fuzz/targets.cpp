#include "trainer/fuzz/targets.hpp"

#include <array>
#include <stdexcept>

#include "base/digest.hpp"
#include "checkpoint/lane_writer.hpp"
#include "checkpoint/manifest.hpp"
#include "fermata/schedule.hpp"
#include "support/compressed_text.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"
#include "trainer/data/vocabulary.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/state/publish_record.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::test {
namespace {

using Seeds = std::vector<std::string>;

void demand(bool holds, const std::string& finding) {
  if (!holds) throw std::logic_error(finding);
}

template <class Read>
bool accepts(std::string_view name, Read read) {
  try {
    read();
    return true;
  } catch (const InputError& error) {
    demand(std::string_view(error.what()).find(name) != std::string_view::npos,
           std::string("the message doesn't name the file: ") + error.what());
    return false;
  }
}

/// The first byte chooses among the forms of a target.
std::size_t takeForm(std::string_view& input, std::size_t forms) {
  if (input.empty()) return 0;
  const std::size_t form = static_cast<unsigned char>(input.front()) % forms;
  input.remove_prefix(1);
  return form;
}

std::string inForm(char form, const std::string& content) { return form + content; }

Path onDisk(const std::string& name, std::string_view content) {
  static const Scratch scratch;
  return scratch.write(name, content);
}

std::string sampleFile(const std::string& name) {
  return slurp(sourcePath("tests/samples/checkpoint-v2/model.npz.checkpoints") / name);
}

bool fuzzNpz(std::string_view input) {
  MemoryFileSystem files;
  writeIntoPlace(files, input, "fuzz.npz");
  const auto with = [&](auto use) {
    return accepts("fuzz.npz", [&] {
      trainer::NpzReader reader(files, "fuzz.npz", {});
      use(reader);
    });
  };
  with([](auto& reader) { reader.readText("text"); });
  with([](auto& reader) {
    std::size_t size = 0;
    reader.read("W", trainer::floatMatrix(2, 3), [&](Bytes bytes) { size += bytes.size(); });
    demand(size == 6 * sizeof(float), "an array has the wrong size");
  });
  with([&](auto& reader) {
    const auto offset = reader.locate("W", trainer::floatMatrix(2, 3));
    demand(offset.value_or(0) <= input.size(), "an array starts beyond the file");
  });
  return with([](auto& reader) { reader.verify(); });
}

Seeds npzSeeds() {
  MemoryFileSystem files;
  trainer::NpzWriter writer;
  writer.addCopy("W", trainer::floatMatrix(2, 3), bytesOf(std::string(24, 'w')));
  writer.add("text", {"<i1", {5}}, bytesOf("a: b\n"));
  const FileContent content = writer.finish();
  detail::writeInLanes(files, {{"seed", &content}}, {}, {});
  return {readFile(files, "seed")};
}

/// A manifest is given a matching checksum, or else every changed input would be refused early.
bool fuzzManifest(std::string_view input) {
  MemoryFileSystem files;
  const std::size_t form = takeForm(input, 4);
  const std::string text(input);
  if (form == 1) {
    return accepts("progress", [&] {
      const Progress progress = parseProgress(text);
      demand(parseProgress(formatProgress(progress)) == progress, "progress doesn't read back");
    });
  }
  writeIntoPlace(files, text, "published.yml");
  if (form == 2) return accepts("", [&] { trainer::readProgressFile(files, "published.yml"); });
  if (form == 3) return accepts("published.yml", [&] { trainer::readPublishRecord(files, "."); });
  try {
    return accepts("fuzz", [&] {
      const std::string seal = "manifest-xxh3: \"" + digestOf(text) + "\"\n";
      for (const auto& file : detail::parseManifest(text + seal, "fuzz").files)
        demand(Path(file.first).filename() == file.first, "a name leads out of the folder");
    });
  } catch (const detail::Damaged&) {
    return false;
  }
}

Seeds manifestSeeds() {
  const std::string manifest = sampleFile("00000001/manifest.yml");
  return {inForm(0, manifest.substr(0, manifest.find("manifest-xxh3"))),
          inForm(1, sampleFile("00000001/scheduler.yml")),
          inForm(2, sampleFile("00000001/model.npz.progress.yml")),
          inForm(3, sampleFile("published.yml"))};
}

bool fuzzVocabulary(std::string_view input) {
  const std::string name = std::array{"v.txt", "v.yml", "v.json", "v.spm"}.at(takeForm(input, 4));
  return accepts(name, [&] {
    const auto vocabulary = trainer::Vocabulary::load(onDisk(name, input), 0, {});
    std::vector<trainer::Token> tokens;
    vocabulary->encode("a b one two 12 \xC3\xA4", tokens);
    for (const trainer::Token token : tokens)
      demand(token >= 0 && token < vocabulary->size(), "a token is out of range");
    demand(vocabulary->decode(tokens).find('\n') == std::string::npos, "a line is broken");
  });
}

Seeds vocabularySeeds() {
  const std::string list = "</s>\n<unk>\na\nb\n";
  return {inForm(0, list), inForm(0, gzip(list)),
          inForm(1, "</s>: 0\n<unk>: 1\n\"a\": 2\n? b\n: 4\n"),
          inForm(2, R"({"</s>": 0, "<unk>": 1, "a": 2, "\ud83d\ude00": 3})"),
          inForm(3, slurp(sourcePath("tests/samples/numbers.spm")))};
}

/// The input is one file with tabs, or two files that are separated by "==".
bool fuzzCorpus(std::string_view input) {
  const std::size_t middle = input.find("==");
  trainer::TextFiles files{{onDisk("text.a", input.substr(0, middle))}};
  if (middle != std::string_view::npos)
    files.paths.push_back(onDisk("text.b", input.substr(middle + 2)));
  return accepts("text.", [&] {
    trainer::PairReader reader(files);
    trainer::TextPair pair;
    if (!reader.next(pair, {})) return;
    trainer::PairReader resumed(files, reader.bookmarks());
    for (trainer::TextPair again; reader.next(pair, {});)
      demand(resumed.next(again, {}) && again == pair, "a bookmark leads to other text");
  });
}

Seeds corpusSeeds() {
  const std::string tsv = "a b\tc\r\nd\t\xC3\xA4 e\n\t\nf\tg";
  const std::string side = "\xEF\xBB\xBFone two\n three\n\nfour\n";
  return {tsv, gzip(tsv + "\n") + gzip(tsv), zstd(tsv + "\n") + zstd(tsv), side + "==" + side,
          gzip(side) + "==" + zstd(side)};
}

bool fuzzAmount(std::string_view input) {
  const bool isTime = accepts("'", [&] {
    const std::chrono::milliseconds time = parseDuration(input);
    demand(time.count() >= 0 && parseDuration(std::to_string(time.count()) + "ms") == time,
           "a time doesn't read back");
  });
  const bool isAmount = accepts("'", [&] {
    const Amount amount = parseAmount(input);
    demand(amount.count < (std::uint64_t{1} << 53), "an amount is out of range");
    demand(
        parseAmount(std::to_string(amount.count) + "ute"[static_cast<int>(amount.unit)]) == amount,
        "an amount doesn't read back");
  });
  return isTime || isAmount;
}

Seeds amountSeeds() { return {"5000", "2ku", "10e", "1.5Gt", "1e3", "15min", "0.5s"}; }

}  // namespace

const std::map<std::string, FuzzTarget>& fuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets{
      {"npz", {fuzzNpz, npzSeeds}},
      {"manifest", {fuzzManifest, manifestSeeds}},
      {"vocabulary", {fuzzVocabulary, vocabularySeeds}},
      {"corpus", {fuzzCorpus, corpusSeeds}},
      {"amount", {fuzzAmount, amountSeeds}}};
  return kTargets;
}

}  // namespace fermata::test
