// Computes a model's validation scores, in steps that survive a stop.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "trainer/search/test_set.hpp"
#include "trainer/validation/validation_config.hpp"
#include "trainer/validation/validation_progress.hpp"

namespace fermata::trainer {

/// Reads a whole validation set, without any blank lines at its end. Throws `Stopped` or
/// `InputError`.
std::vector<TextPair> readValidationText(const ValidationConfig& config, const StopToken& stop);

/// The validator borrows all that it is given, except the text.
class Validator {
 public:
  /// What a validation needs from the run.
  struct Inputs {
    Transformer& model;
    std::string weightsChecksum;
    FileSystem& files;
    Path progressFile;
    Path translations;  ///< The file for the translations, or an empty path.
    std::function<void()> writeModelForScript;
    /// It is called with a file and its new content, just before translations are written to a
    /// regular file.
    std::function<void(const Path&, std::string_view)> beforeWritingTranslations;
  };

  Validator(const ValidationConfig& config, const std::vector<TextPair>& text,
            const Vocabularies& vocabularies, const ModelConfig& model, const Reporter& reporter,
            const StopToken& stop);

  /// Returns the checksum of the validation text, to notice that it has changed.
  const std::string& checksum() const { return checksum_; }

  /// Passes the score of each metric, by name, to `conclude`. If `conclude` or the work before it
  /// throws `Stopped` or `Halted`, the next call for the same weights continues from there.
  void validate(const Inputs& inputs, const StopToken& stop,
                const std::function<void(const std::map<std::string, double>&)>& conclude) const;

 private:
  std::string subjectOf(const Inputs& inputs) const;
  void runModel(Transformer& model, ValidationProgress& progress, const StopToken& stop,
                const std::function<void()>& afterGroup) const;
  void showTranslations(const Inputs& inputs, const ValidationProgress& progress,
                        const StopToken& stop) const;
  double scoreOf(const Metric& metric, const Inputs& inputs, const ValidationProgress& progress,
                 const StopToken& stop) const;

  const ValidationConfig& config_;
  const Vocabulary& target_;
  const Reporter& reporter_;
  TestSet set_;
  std::vector<std::string> references_;
  std::uint64_t labels_ = 0;
  std::string checksum_;
};

}  // namespace fermata::trainer
