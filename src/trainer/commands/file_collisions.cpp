#include "trainer/commands/file_collisions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "trainer/formats/input_file.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

constexpr const char* kAnyNumber = "+([0-9])";

/// Returns a pattern that matches only `text`.
std::string literally(std::string_view text) {
  std::string pattern;
  for (const char character : text) {
    if (std::string_view("\\*?[(").find(character) != std::string_view::npos) pattern += '\\';
    pattern += character;
  }
  return pattern;
}

std::string withMarksAs(std::string text, std::string_view number) {
  for (const char* mark : {"{E}", "{U}", "{B}", "{T}"}) text = replaceAll(text, mark, number);
  return text;
}

bool isFileOfRun(const Path& file, const Path& model) {
  const Path base = resolved(directoryOf(model)) / model.filename();
  const std::vector<std::string> patterns{
      literally(base.native()) + "?(.optimizer.npz|.progress.yml|.yml|.decoder.yml)",
      literally(base.native()) + ".@(dev|initial|best-*).npz?(.decoder.yml)",
      literally(Path(base).replace_extension().native()) + ".iter" + kAnyNumber + ".npz",
      literally(resolved(storePath(model)).native()) + "?(/*)",
      literally(resolved(corpusPath(model)).native()) + "?(/*)"};
  return std::ranges::any_of(patterns, [&](auto& each) { return matches(each, resolved(file)); }) ||
         std::ranges::any_of(kStateFiles, [&](const std::string& part) {
           return isSameFile(file, publishedPath(model, part));
         });
}

bool isLog(std::string_view name) { return name == "log" || name == "valid-log"; }

/// Whether writing the output of option `name` could reach the file that option `other` names.
bool collides(std::string_view name, const Path& output, std::string_view other, const Path& file) {
  const bool numbered = name == "valid-translation-output";
  if (other == "model" || other == "models" || other == "pretrained-model")
    return isFileOfRun(numbered ? Path(withMarksAs(output, "1")) : output, file);
  if (isStandardInput(file)) return false;
  const std::string pattern = literally(resolved(output).native());
  return isSameFile(output, file) ||
         matches(numbered ? withMarksAs(pattern, kAnyNumber) : pattern, resolved(file));
}

}  // namespace

void requireOutputApart(const Options& options, std::string_view name) {
  requireSafeOutput(options, name, [&](const Path& output) {
    for (const OptionSpec* spec : options.command().options()) {
      const std::string_view other = spec->name;
      if ((!spec->isFile() && other != "config") || other == name || !options.has(other)) continue;
      if (isLog(name) && isLog(other)) continue;
      for (const std::string& file : options.list(other, 0, SIZE_MAX)) {
        if (file.empty() || !collides(name, output, other, file)) continue;
        throw options.error(name, fmt::format("would overwrite '{}', which is also for --{}",
                                              output.string(), other));
      }
    }
  });
}

void requireApartFromRun(const Options& options, std::string_view name) {
  if (!options.has(name)) return;
  for (const std::string& file : options.list(name, 0, SIZE_MAX)) {
    if (file.empty() || !isFileOfRun(file, options.text("model"))) continue;
    throw options.error(name,
                        fmt::format("names '{}', which the run of --model would overwrite", file));
  }
}

}  // namespace fermata::trainer
