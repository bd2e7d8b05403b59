#include "support/toy_task.hpp"

#include <cstdlib>
#include <iterator>
#include <random>
#include <sstream>

#include "fermata/checksum.hpp"

namespace fermata::test {

Arguments words(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

ToyTask::ToyTask(int pairs) {
  constexpr int kWords = 20;
  std::string vocabulary = "</s>\n<unk>\n";
  for (int word = 0; word < kWords; ++word) vocabulary += "w" + std::to_string(word) + "\n";
  std::mt19937 random(1);
  std::string source;
  std::string target;
  std::string links;
  std::string weights;
  for (int pair = 0; pair < pairs; ++pair) {
    const std::size_t start = target.size();
    const auto length = 1 + random() % 9;
    for (auto left = length; left > 0; --left) {
      links += std::to_string(length - left) + "-" + std::to_string(left - 1) + " ";
      const std::string word = "w" + std::to_string(random() % kWords) + " ";
      source += word;
      target.insert(start, word);
    }
    source.back() = target.back() = links.back() = '\n';
    weights += pair % 3 == 0 ? "0.5\n" : "1.25\n";
  }
  scratch.write("vocab.txt", vocabulary);
  scratch.write("src.txt", source);
  scratch.write("trg.txt", target);
  scratch.write("links.txt", links);
  scratch.write("weights.txt", weights);
  const auto firstLines = [](const std::string& text) {
    return text.substr(0, text.find('\n', 100) + 1);
  };
  scratch.write("valid.src", firstLines(source));
  scratch.write("valid.trg", firstLines(target));
}

Arguments ToyTask::arguments(const std::string& folder, const std::string& more) const {
  std::filesystem::create_directories(scratch / folder);
  return Arguments{"-t", scratch / "src.txt",   scratch / "trg.txt",
                   "-v", scratch / "vocab.txt", scratch / "vocab.txt",
                   "-m", model(folder)} +
         words(
             "--dim-emb 16 --transformer-dim-ffn 32 --transformer-heads 2 --tied-embeddings-all "
             "--transformer-dropout 0.1 --transformer-dropout-attention 0.1 "
             "--transformer-dropout-ffn 0.1 --label-smoothing 0.1 --exponential-smoothing 0.01 "
             "--dropout-src 0.05 --dropout-trg 0.05 "
             "--learn-rate 0.01 --lr-warmup 3 --lr-decay-inv-sqrt 4 --optimizer-delay 2 "
             "--mini-batch 8 --maxi-batch 2 --disp-freq 1 --lr-report --overwrite --seed 1 "
             "--cpu-threads 1 " +
             more);
}

std::string ToyTask::validation() const {
  return " --valid-sets " + (scratch / "valid.src") + " " + (scratch / "valid.trg") +
         " --valid-metrics ce-mean-words chrf --valid-mini-batch 3 --keep-best --quiet-translation "
         "--beam-size 2 --max-length-factor 0.5 ";
}

std::string ToyTask::student() const {
  return " --guided-alignment " + (scratch / "links.txt") + " --data-weighting " +
         (scratch / "weights.txt") +
         " --transformer-decoder-autoreg rnn --dec-cell ssru --dec-depth 2 "
         "--transformer-tied-layers 1 1 --transformer-decoder-dim-ffn 24 --quantize-bits 8 "
         "--lr-warmup-cycle --throw-on-divergence 4 2 100 ";
}

std::string ToyTask::sampledSubwords() const {
  const std::string pieces = sourcePath("tests/samples/numbers.spm");
  std::string text;
  const Arguments numbers = words("one two three seven nine hundred thousand sixty");
  for (std::size_t i = 0; i < 36; ++i)
    text += numbers[i % numbers.size()] + " " + numbers[i * i / 3 % numbers.size()] + "\n";
  const std::string file = scratch.write("numbers.txt", text);
  return " -t " + file + " " + file + " -v " + pieces + " " + pieces +
         " --sentencepiece-alphas 0.1 0.2 ";
}

std::string ToyTask::columns(const std::string& names) const {
  std::vector<std::istringstream> files;
  for (const std::string& name : words(names)) files.emplace_back(slurp(scratch / name));
  std::string text;
  for (std::string field; files[0].peek() != EOF; text.back() = '\n') {
    for (std::istringstream& file : files) text += (std::getline(file, field), field) + "\t";
  }
  return text;
}

std::string ToyTask::state(const std::string& folder) const {
  std::string checksums;
  for (const char* ending : {"", ".optimizer.npz", ".progress.yml"}) {
    checksums += checksumOfFile(FileSystem::posix(), model(folder).string() + ending, {}) + " ";
  }
  for (const std::string& name : namesIn(scratch / folder)) {
    if (name.find(".best-") == std::string::npos || !name.ends_with(".npz")) continue;
    checksums +=
        name + ":" + checksumOfFile(FileSystem::posix(), scratch.path() / folder / name, {}) + " ";
  }
  return checksums;
}

std::vector<std::string> trainingLines(const std::string& log) {
  std::vector<std::string> lines;
  std::istringstream in(log);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with("[2")) line.erase(0, line.find("] ") + 2);
    if (line.starts_with("Ep. ")) {
      const std::size_t time = line.find("Time ");
      lines.push_back(line.erase(time, line.find("gNorm") - time));
    } else if (line.starts_with("Seen ") || line.starts_with("[valid] ")) {
      lines.push_back(line);
    }
  }
  return lines;
}

std::vector<double> costsIn(const std::string& log) {
  const std::string label = " : Cost ";
  std::vector<double> costs;
  for (auto at = log.find(label); at != std::string::npos; at = log.find(label, at + 1)) {
    costs.push_back(std::stod(log.substr(at + label.size(), 32)));
  }
  return costs;
}

Path referenceData() {
  const char* given = std::getenv("FERMATA_TEST_DATA");
  const Path folder = given != nullptr ? given : sourcePath("../shared/data");
  return std::filesystem::exists(folder / "marian") ? folder : Path();
}

}  // namespace fermata::test
