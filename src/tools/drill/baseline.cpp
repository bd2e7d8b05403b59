#include "tools/drill/baseline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace fermata::tools {
namespace {

std::map<std::string, const TensorDigest*> tensorsByName(const Output& output) {
  std::map<std::string, const TensorDigest*> tensors;
  for (const TensorDigest& tensor : output.content.tensors) tensors[tensor.name] = &tensor;
  return tensors;
}

std::string firstOf(const std::vector<std::string>& tensors) {
  return tensors.empty() ? "" : fmt::format(", first in the tensor '{}'", tensors.front());
}

}  // namespace

Baseline::Baseline(Outputs undisturbed, Seconds work, std::set<std::string> periodic)
    : expected_(std::move(undisturbed)), work_(work), periodic_(std::move(periodic)) {
  for (const std::string& name : expected_.ignored)
    reasons_[name] = isLog(name) ? "it is a log" : "--ignore names it";
}

void Baseline::addRepeat(const Outputs& other) {
  for (const auto& [name, output] : expected_.files) {
    if (unrepeatable_.contains(name) || isSame(name, other)) continue;
    const bool exists = other.files.contains(name);
    const auto tensors =
        exists ? differingTensors(name, other.files.at(name)) : std::vector<std::string>();
    const auto all = tensorsByName(output);
    const auto isScalar = [&](const std::string& one) {
      return all.contains(one) && all.at(one)->isScalar;
    };
    const bool hasArrays = !std::ranges::all_of(output.content.tensors, &TensorDigest::isScalar);
    // A number among the arrays may be a time.
    if (hasArrays && !tensors.empty() && std::ranges::all_of(tensors, isScalar)) {
      unrepeatableScalars_[name].insert(tensors.begin(), tensors.end());
      reasons_[name] = fmt::format("only '{}', in which two undisturbed runs differ",
                                   fmt::join(unrepeatableScalars_[name], "', '"));
      continue;
    }
    unrepeatable_.insert(name);
    reasons_[name] =
        exists ? "two undisturbed runs differ in it" : "not every undisturbed run writes it";
    if ((exists || output.isNamed) && !isFromOtherStep(name, other, {periodic_}))
      suspects_[name] = firstOf(tensors);
  }
}

std::optional<std::string> Baseline::whyNotRepeatable() const {
  std::uint64_t compared = 0;
  for (const auto& [name, output] : expected_.files)
    compared += isState(name) ? output.content.size : 0;
  // Text that differs may only hold a time. So may a small binary file, such as TensorBoard's.
  constexpr std::uint64_t kSmallFile = 1 << 16;
  for (const auto& [name, tensor] : suspects_) {
    const auto& [path, content, age, isNamed] = expected_.files.at(name);
    if (isNamed || !content.tensors.empty() ||
        (!content.isText && content.size > std::max(compared, kSmallFile)))
      return fmt::format("two undisturbed runs differ in '{}'{}", name, tensor);
  }
  if (compared > 0 || unrepeatable_.empty()) return std::nullopt;
  // A job whose results are short numbers may still have a time in some other file.
  const auto mayBeResult = [&](const std::string& name) {
    return expected_.files.at(name).age < work_ / 2;
  };
  const auto result = std::ranges::find_if(unrepeatable_, mayBeResult);
  const bool anyRemains = unrepeatable_.size() < expected_.files.size();
  if (result == unrepeatable_.end() && anyRemains) return std::nullopt;
  return fmt::format("two undisturbed runs differ in '{}', which leaves no state to compare",
                     result == unrepeatable_.end() ? *unrepeatable_.begin() : *result);
}

Comparison Baseline::compare(const Outputs& found, const RunHistory& history) const {
  using Kind = FileVerdict::Kind;
  Comparison verdicts;
  for (const auto& [name, output] : expected_.files) {
    if (unrepeatable_.contains(name)) continue;
    const std::size_t tensors = output.content.tensors.size();
    if (isSame(name, found)) {
      verdicts[name] = {Kind::Identical, tensors == 0
                                             ? "is identical"
                                             : fmt::format("is identical, in {} tensor{}", tensors,
                                                           tensors == 1 ? "" : "s")};
    } else if (isFromOtherStep(name, found, history)) {
      verdicts[name] = {Kind::OtherStep,
                        "is not always the same, and is taken for a checkpoint from another step"};
    } else if (!found.files.contains(name)) {
      verdicts[name] = {Kind::Differs, "is MISSING"};
    } else {
      verdicts[name] = {Kind::Differs,
                        "DIFFERS" + firstOf(differingTensors(name, found.files.at(name)))};
    }
  }
  for (const auto& [name, output] : found.files) {
    if (!expected_.files.contains(name)) verdicts[name] = {Kind::Extra, "is extra"};
  }
  return verdicts;
}

std::vector<std::string> Baseline::differingTensors(const std::string& name,
                                                    const Output& other) const {
  std::vector<std::string> names;
  auto theirs = tensorsByName(other);
  for (const TensorDigest& tensor : expected_.files.at(name).content.tensors) {
    const auto match = theirs.extract(tensor.name);
    if (!match || match.mapped()->checksum != tensor.checksum) names.push_back(tensor.name);
  }
  for (const auto& [extra, tensor] : theirs) names.push_back(extra);
  if (const auto scalars = unrepeatableScalars_.find(name); scalars != unrepeatableScalars_.end())
    std::erase_if(names, [&](const std::string& one) { return scalars->second.contains(one); });
  return names;
}

bool Baseline::isSame(const std::string& name, const Outputs& found) const {
  const auto other = found.files.find(name);
  return other != found.files.end() &&
         other->second.content.checksum == expected_.files.at(name).content.checksum &&
         differingTensors(name, other->second).empty();
}

/// Settings that are written at the start, and a mark that the job is done, show nothing.
bool Baseline::isState(const std::string& name) const {
  const Output& output = expected_.files.at(name);
  return !unrepeatable_.contains(name) &&
         (output.isNamed || (output.content.holdsNumbers && output.age < work_ / 2));
}

bool Baseline::isFollowedByWork(const Output& output) const {
  // A file's time may be a few milliseconds off.
  return output.age > std::max<Seconds>(work_ / 100, std::chrono::milliseconds(8));
}

/// A periodic checkpoint that the job has trained on from is not its result.
bool Baseline::isFromOtherStep(const std::string& name, const Outputs& found,
                               const RunHistory& history) const {
  const Output& ours = expected_.files.at(name);
  if (ours.isNamed || !liesIn(history.checkpoints, ours.path)) return false;
  const auto theirs = found.files.find(name);
  const bool exists = theirs != found.files.end();
  if (isFollowedByWork(ours) && (!exists || history.wasWrittenByStop(theirs->second.path)))
    return true;
  if (exists && !isFollowedByWork(ours) && !isFollowedByWork(theirs->second)) return false;
  return std::ranges::any_of(expected_.files, [&](const auto& file) {
    const auto& [result, output] = file;
    return output.age <= ours.age && !liesIn(history.checkpoints, output.path) &&
           !liesIn(periodic_, output.path) && isState(result) && isSame(result, found);
  });
}

bool anyDiffers(const Comparison& comparison) {
  return std::ranges::any_of(
      comparison, [](const auto& file) { return file.second.kind == FileVerdict::Kind::Differs; });
}

}  // namespace fermata::tools
