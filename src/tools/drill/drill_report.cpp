#include "tools/drill/drill_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/json.hpp"
#include "cli/logger.hpp"

namespace fermata::tools {
namespace {

using Lines = std::vector<std::string>;

int countOf(const DrillReport& report, int number) {
  return static_cast<int>(std::ranges::count(report.signals, number, &SentSignal::number));
}

int countInSaves(const DrillReport& report) {
  return static_cast<int>(std::ranges::count_if(
      report.signals, [](const SentSignal& one) { return !one.inSave.empty(); }));
}

/// Returns the median and the worst, or nothing if there are no values.
std::map<std::string, double> summaryOf(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  return {{"median", (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2},
          {"worst", values.back()}};
}

std::map<std::string, double> workLostBy(const DrillReport& report, int number) {
  std::vector<double> seconds;
  for (const LostWork& loss : report.checkpoints.losses) {
    if (loss.signal.number == number) seconds.push_back(loss.time.count());
  }
  return summaryOf(seconds);
}

std::string commandThatRepeats(const Lines& words) {
  std::string command = "fermata drill";
  for (const std::string& word : words) {
    const bool isPlain = !word.empty() && std::ranges::all_of(word, [](unsigned char character) {
      return std::isalnum(character) != 0 ||
             std::string_view("/._-=:,+@").find(static_cast<char>(character)) !=
                 std::string_view::npos;
    });
    if (isPlain) {
      command += " " + word;
    } else if (printable(word) == word) {
      command += " '" + replaceAll(word, "'", "'\\''") + "'";
    } else {  // This form keeps the command on one line.
      command += " $'";
      for (const unsigned char byte : word)
        command += byte < ' ' || byte > '~' || byte == '\'' || byte == '\\'
                       ? fmt::format("\\x{:02x}", byte)
                       : std::string(1, static_cast<char>(byte));
      command += "'";
    }
  }
  return command;
}

Lines wrapped(std::string_view text) {
  constexpr std::size_t kTextWidth = 86;
  Lines lines{""};
  forEachWord(text, [&](std::string_view word) {
    if (lines.back().size() + word.size() >= kTextWidth) lines.emplace_back();
    lines.back().append(lines.back().empty() ? "" : " ").append(word);
  });
  return lines;
}

class TextReport {
 public:
  explicit TextReport(const DrillReport& report) : report_(report) {}

  std::string format(const Lines& words) {
    if (report_.rounds > 0) describeRounds();
    describeOutputs();
    if (!report_.kept.empty()) row("Runs and logs", {report_.kept.string()});
    std::set<std::string> described;
    for (const Fault& fault : report_.faults) {
      if (described.insert(fault.what).second) describe(fault);
    }
    if (report_.faults.empty()) {
      const char* doubt =
          report_.inMidRun() < 5 ? ", but few signals landed in mid-run; give more --signals" : "";
      row("Passed", {fmt::format("no promise was broken{}", doubt)});
    } else {
      text_ += '\n';
      row("To repeat", {commandThatRepeats(words)});
    }
    return text_;
  }

 private:
  void row(const char* title, const Lines& lines) {
    for (const std::string& line : lines)
      text_ += fmt::format("{:14}{}\n", std::exchange(title, ""), printable(line));
  }

  std::string progress() const {
    const JobProfile& profile = report_.profile;
    if (!profile.tick) return "by the clock, since the job neither prints nor saves as it goes";
    if (profile.tick->first == Activity::Printed)
      return fmt::format("by {} lines of its output", profile.ticks);
    return fmt::format("by {} saves of '{}'", profile.ticks, profile.tick->second);
  }

  void describeRounds() {
    row("Runs", {fmt::format("{:.1f} s undisturbed, and {:.1f} s for {} round{} of restarts",
                             report_.undisturbed.count(), report_.disturbed.count(), report_.rounds,
                             report_.rounds == 1 ? "" : "s")});
    row("Progress",
        {fmt::format("{:.1f} s of work, followed {}", report_.profile.work.count(), progress())});
    row("Signals",
        {fmt::format("{} SIGTERM and {} SIGKILL, {} of them in mid-run, {} in a save and {} to the "
                     "whole tree",
                     countOf(report_, SIGTERM), countOf(report_, SIGKILL), report_.inMidRun(),
                     countInSaves(report_),
                     std::ranges::count(report_.signals, true, &SentSignal::wholeTree))});
    if (const auto stop = summaryOf(report_.secondsToStop); !stop.empty()) {
      row("Time to stop",
          {fmt::format("median {:.3f} s, worst {:.3f} s, {} beyond the grace of {:g} s",
                       stop.at("median"), stop.at("worst"), report_.lateStops,
                       report_.grace.count())});
    }
    Lines lines;
    for (const auto& [number, name] : {std::pair{SIGTERM, "a stop"}, {SIGKILL, "a kill"}}) {
      if (const auto lost = workLostBy(report_, number); !lost.empty())
        lines.push_back(fmt::format("by {}: median {:.3f} s, worst {:.3f} s", name,
                                    lost.at("median"), lost.at("worst")));
    }
    row("Work lost", std::exchange(lines, {}));
    for (const auto& [ending, times] : report_.endings)
      lines.push_back(fmt::format("{} after {}", times, ending));
    row("Endings", lines);
    row("Left behind",
        {report_.leftovers.empty() ? "no process"
                                   : fmt::to_string(fmt::join(report_.leftovers, ", "))});
  }

  void describeOutputs() {
    Lines lines;
    Lines extras;
    for (const auto& [name, verdict] : report_.outputs) {
      if (verdict.kind == FileVerdict::Kind::Extra) {
        extras.push_back(name);
      } else {
        lines.push_back(name + " " + verdict.text);
      }
    }
    row("Outputs", std::exchange(lines, {}));
    if (extras.size() > 1) extras = {fmt::format("{}, and {} more", extras[0], extras.size() - 1)};
    row("Extra files", extras);
    for (const auto& [name, reason] : report_.leftOut)
      lines.push_back(fmt::format("{}: {}", name, reason));
    row("Left out", lines);
  }

  void describe(const Fault& fault) {
    text_ += '\n';
    row("FAILED", wrapped(fmt::format("{}: {}", fault.promise(), fault.what)));
    for (const Fault& same : report_.faults) {
      if (same.what != fault.what) continue;
      Lines lines;
      for (const SentSignal& signal : same.signals)
        lines.push_back(describeTarget(signal) + ", " + describePhase(signal));
      row(&same != &fault     ? "  Also after"
          : lines.size() == 1 ? "  After"
                              : "  After these",
          lines);
    }
    row("  Last lines", fault.lastLines);
    row("  Usual cause", wrapped(fault.usualCause()));
  }

  const DrillReport& report_;
  std::string text_;
};

void emitSummary(YAML::Emitter& out, const char* key,
                 const std::map<std::string, double>& summary) {
  out << key;
  summary.empty() ? out << YAML::Null : out << summary;
}

void emitFault(YAML::Emitter& out, const Fault& fault) {
  out << YAML::BeginMap << "promise" << fault.promise() << "what" << fault.what << "signals"
      << YAML::BeginSeq;
  for (const SentSignal& signal : fault.signals)
    out << std::map<std::string, std::string>{{"signal", describeTarget(signal)},
                                              {"phase", describePhase(signal)}};
  out << YAML::EndSeq << "last_lines" << fault.lastLines << "usual_cause" << fault.usualCause()
      << YAML::EndMap;
}

}  // namespace

void DrillReport::add(Fault fault) {
  const auto targetOf = [](const Fault& one) {
    return one.signals.size() == 1 ? describeTarget(one.signals.front()) : "";
  };
  const auto isSame = [&](const Fault& known) {
    return known.kind == fault.kind && targetOf(known) == targetOf(fault);
  };
  if (std::ranges::none_of(faults, isSame)) faults.push_back(std::move(fault));
}

void DrillReport::add(const Comparison& round) {
  for (const auto& [name, verdict] : round) {
    FileVerdict& known = outputs.try_emplace(name, verdict).first->second;
    if (verdict.kind > known.kind) known = verdict;
  }
}

int DrillReport::inMidRun() const {
  return static_cast<int>(std::ranges::count(signals, Phase::MidRun, &SentSignal::phase));
}

std::string reportAsText(const DrillReport& report, const Lines& words) {
  return TextReport(report).format(words);
}

std::string reportAsJson(const DrillReport& report, const Lines& words) {
  Lines broken;
  bool keepsNoProgress = false;
  for (const Fault& fault : report.faults) {
    broken.push_back(fault.what);
    keepsNoProgress = keepsNoProgress || fault.kind == FaultKind::FromScratch;
  }
  std::map<std::string, bool> identical;
  for (const auto& [name, verdict] : report.outputs) {
    if (verdict.kind == FileVerdict::Kind::Identical || verdict.kind == FileVerdict::Kind::Differs)
      identical[name] = verdict.kind == FileVerdict::Kind::Identical;
  }
  return jsonObject([&](YAML::Emitter& out) {
    out.SetDoublePrecision(6);
    out << "passed" << report.faults.empty() << "broken" << broken << "faults" << YAML::BeginSeq;
    for (const Fault& fault : report.faults) emitFault(out, fault);
    out << YAML::EndSeq << "may_keep_no_progress" << keepsNoProgress;
    out << "undisturbed_seconds" << report.undisturbed.count();
    out << "disturbed_seconds" << report.disturbed.count() << "rounds" << report.rounds;
    out << "sigterms" << countOf(report, SIGTERM) << "sigkills" << countOf(report, SIGKILL);
    out << "in_mid_run" << report.inMidRun() << "in_saves" << countInSaves(report);
    emitSummary(out, "seconds_to_stop", summaryOf(report.secondsToStop));
    emitSummary(out, "seconds_lost_by_stop", workLostBy(report, SIGTERM));
    emitSummary(out, "seconds_lost_by_kill", workLostBy(report, SIGKILL));
    out << "grace_seconds" << report.grace.count() << "beyond_grace" << report.lateStops;
    out << "endings" << report.endings << "leftovers" << report.leftovers;
    out << "left_out" << report.leftOut << "repeat" << commandThatRepeats(words);
    out << "identical" << identical << "folder";
    report.kept.empty() ? out << YAML::Null : out << report.kept.string();
  });
}

}  // namespace fermata::tools
