#include "trainer/commands/line_by_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <atomic>
#include <cmath>
#include <future>
#include <mutex>
#include <random>

#include "base/digest.hpp"
#include "base/save_error.hpp"
#include "cli/printer.hpp"
#include "trainer/commands/file_collisions.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/commands/trained_model.hpp"
#include "trainer/inference/window_reader.hpp"

namespace fermata::trainer {
namespace {

/// Returns a checksum of all that decides the output, apart from the input. Files count by their
/// content, and the devices don't count, so that the work can move to another machine.
std::string subjectOfWork(const Options& options, const StopToken& stop) {
  std::string text = fmt::format("{} {}\n", options.command().name,
                                 Path(options.text("output")).filename().string());
  for (const OptionGroup& group : options.command().groups) {
    if (group.idle || group.title == kGeneralOptions.title) continue;
    for (const OptionSpec& spec : group.options) {
      const std::string_view name = spec.name;
      if (spec.isFile() || name == "cpu-threads" || name == "devices" || !options.has(name))
        continue;
      text += fmt::format("{} {}\n", name, fmt::join(options.list(name, 0, SIZE_MAX), " "));
    }
  }
  std::vector<Path> files = modelFiles(options);
  for (const std::string& vocabulary : options.list("vocabs", 2, 2)) files.emplace_back(vocabulary);
  for (const Path& file : files) {
    requireReadableFile(file);
    text += checksumOfFile(FileSystem::posix(), file, stop);
  }
  return digestOf(text);
}

class LineByLine {
 public:
  LineByLine(const LineTask& task, const Options& options, const StopToken& stop,
             const Reporter& reporter)
      : task_(task),
        options_(options),
        stop_(stop),
        reporter_(reporter),
        output_(options.text("output")),
        limits_{options.size("max-length", 2), options.size("mini-batch")},
        reader_(task.files, task.search.has_value(),
                static_cast<std::size_t>(limits_.sentences) * options.size("maxi-batch")) {
    progress_.input = reader_.position();
    progress_.seed = options.has("seed") ? options.count("seed") : 0;
    if (progress_.seed == 0) progress_.seed = std::random_device()();
  }

  void run() {
    requireOutputApart(options_, "output");
    const bool resumes = ResumableOutput::suits(task_.files, output_) && resume();
    if (progress_.outputChecksum.empty()) {
      models_.emplace(options_, stop_, reporter_);
      if (resumable_) {
        resumable_->begin(progress_, resumes);
      } else {
        printer_.emplace(output_, stop_, compressedFor);
      }
    }
    try {
      if (models_) printAll();
      finish();
    } catch (const Stopped&) {
      if (!resumable_) throw;
      resumable_->flush();
      reporter_.info("The work so far is saved; run the same command to go on");
      throw;
    } catch (const InputError& error) {
      if (resumable_ ? progress_.lines == 0 : !printer_->hasPrinted()) throw;
      if (resumable_) resumable_->flush();
      throw std::runtime_error(fmt::format("{}. The output is incomplete", error.what()));
    } catch (const SaveError&) {
      throw;
    } catch (const std::exception&) {  // A device may have failed.
      if (resumable_ && progress_.lines > 0) resumable_->flush();
      throw;
    }
  }

 private:
  /// Returns whether there is earlier work to go on from.
  bool resume() {
    progress_.subject = subjectOfWork(options_, stop_);
    const std::optional<OutputProgress> saved =
        resumable_.emplace(output_).find(progress_.subject, stop_);
    if (!saved || !reader_.resumeAt(saved->input, saved->lines, stop_)) {
      if (resumable_->holdsUnfinishedWork()) {
        reporter_.warn(
            fmt::format("The unfinished work on '{}' had other input, models or options, "
                        "so it starts again",
                        output_.string()));
      }
      return false;
    }
    progress_ = *saved;
    progress_.input = reader_.position();
    if (progress_.outputChecksum.empty()) {
      reporter_.info(fmt::format("Resuming after line {}", progress_.lines));
    } else {
      reporter_.info(fmt::format("'{}' is complete already; remove it to do the work again",
                                 output_.string()));
      resumable_->begin(progress_, /*wasFound=*/true);
    }
    return true;
  }

  void printAll() {
    for (const Ensemble::Member& member : models_->ensembles()[0].members()) {
      if (!task_.search) break;
      limits_.sourceTokens =
          std::min(limits_.sourceTokens, mostTokensToSearch(member.model->config(), *task_.search));
    }
    for (std::vector<TextPair> window; !(window = reader_.next(stop_)).empty();) {
      const TestSet set(window, models_->vocabularies(), limits_, stop_);
      checkWindow(set, window.size());
      const std::vector<std::string> results = computeWindow(set, window.size());
      OutputProgress after = progress_;
      after.input = reader_.position();
      after.lines = reader_.lines();
      for (std::size_t i = 0; task_.add && i < results.size(); ++i)
        task_.add(results[i], after.totals);
      print(task_.add ? "" : fmt::format("{}\n", fmt::join(results, "\n")), after);
    }
    reporter_.progress(taskName(), 1);
  }

  void print(const std::string& text, const OutputProgress& after) {
    if (resumable_) {
      resumable_->append(text, after);
    } else if (!text.empty()) {
      printer_->print(text);
    }
    progress_ = after;
  }

  void finish() {
    if (task_.summarise && progress_.lines == 0)
      throw InputError("there is no pair to sum up in " + task_.files.describe());
    const std::string summary =
        task_.summarise ? task_.summarise(progress_.totals, progress_.lines) : "";
    if (resumable_) return resumable_->finish(summary, reader_.position(), stop_);
    if (!summary.empty()) printer_->print(summary);
    printer_->close();
  }

  /// Each device takes the next batch that is left. A batch's result doesn't depend on which.
  std::vector<std::string> computeWindow(const TestSet& set, std::size_t size) {
    const std::vector<TestSet::Group>& groups = set.groups();
    std::map<std::size_t, GroupJournal::Results> done;
    if (resumable_) done = resumable_->openWindow(reader_.position());
    std::vector<std::size_t> left;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (!done.contains(i)) left.push_back(i);
    }

    std::atomic<std::size_t> next = 0;
    std::mutex mutex;
    const auto work = [&](const Ensemble& models) {
      try {
        for (std::size_t i = 0; (i = next++) < left.size();) {
          GroupJournal::Results results = computeGroup(models, set, groups[left[i]]);
          const std::lock_guard lock(mutex);
          if (resumable_) resumable_->addGroup(left[i], results);
          done[left[i]] = std::move(results);
          showProgress(static_cast<double>(done.size()) / static_cast<double>(groups.size()));
        }
      } catch (...) {
        next = left.size();  // The other devices take no more.
        throw;
      }
    };
    std::vector<std::future<void>> workers;
    for (const Ensemble& models : models_->ensembles()) {
      workers.push_back(std::async(workers.empty() ? std::launch::deferred : std::launch::async,
                                   work, std::cref(models)));
    }
    for (std::future<void>& worker : workers) worker.get();

    std::vector<std::string> inOrder(size);
    for (auto& [number, results] : done) {
      for (std::size_t i = 0; i < results.size(); ++i)
        inOrder[groups.at(number).at(i)] = std::move(results[i]);
    }
    return inOrder;
  }

  std::vector<std::string> computeGroup(const Ensemble& models, const TestSet& set,
                                        const TestSet::Group& group) const {
    LineBatch batch{models, models_->vocabularies(), set.pairsOf(group), {}, progress_.seed};
    for (const std::size_t place : group) batch.lines.push_back(progress_.lines + place);
    return task_.compute(batch);
  }

  const char* taskName() const { return task_.search ? "Translating" : "Scoring"; }

  void showProgress(double ofWindow) const {
    if (printer_ && printer_->isTerminal()) return;
    reporter_.progress(taskName(), std::lerp(progress_.input.share, reader_.position().share,
                                             std::min(ofWindow, 0.9999)));
  }

  void checkWindow(const TestSet& set, std::size_t pairs) const {
    if (!set.cropped().empty() && !options_.flag("max-length-crop")) {
      const TestSet::Cut cut = set.cropped().front();
      throw errorAt(
          task_.files.ofSide(cut.side), progress_.lines + cut.place + 1,
          fmt::format(
              "the sentence is longer than --max-length {}; raise that, or give --max-length-crop",
              limits_.length));
    }
    if (progress_.lines > 0) return;
    const Vocabularies& vocabularies = models_->vocabularies();
    CorpusStats stats;
    for (std::size_t place = 0; place < pairs; ++place)
      stats.addPair({set.tokens(place)[0], set.tokens(place)[1]}, vocabularies, place + 1);
    try {
      stats.checkVocabularyFit(task_.files, vocabularies, reporter_);
    } catch (const InputError& misfit) {
      // A warning is enough, because only the output can be wrong, and the user will see it.
      reporter_.warn(misfit.what());
    }
  }

  const LineTask& task_;
  const Options& options_;
  const StopToken& stop_;
  const Reporter& reporter_;
  Path output_;
  TestSet::Limits limits_;
  WindowReader reader_;
  OutputProgress progress_;
  std::optional<ResumableOutput> resumable_;  // Either this is set, or `printer_`.
  std::optional<Printer> printer_;
  std::optional<TrainedModels> models_;
};

}  // namespace

void runLineByLine(const LineTask& task, const Options& options, const StopToken& stop,
                   const Reporter& reporter) {
  LineByLine(task, options, stop, reporter).run();
}

}  // namespace fermata::trainer
