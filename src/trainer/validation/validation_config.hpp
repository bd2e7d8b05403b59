// Holds the options of validation and early stopping as typed values.

#pragma once

#include <string>
#include <vector>

#include "trainer/data/pair_reader.hpp"
#include "trainer/search/beam_search.hpp"

namespace fermata::trainer {

struct Metric {
  enum class Kind {
    CostSum,
    CostPerSentence,
    CostPerLabel,
    Perplexity,
    Bleu,
    Chrf,
    TranslationScript,
    ModelScript
  };

  std::string name;
  Kind kind;
  double epsilon = 0;  ///< A new best that gains no more than this still counts as a stall.

  /// A lower score is better for a cost, and a higher score for the other metrics.
  bool isCost() const { return kind <= Kind::Perplexity; }
  bool runsScript() const { return kind >= Kind::TranslationScript; }
  bool needsTranslations() const { return !isCost() && kind != Kind::ModelScript; }
};

struct ValidationConfig {
  enum class EndOn { First, All, Any };
  enum class Reset { Nothing, Stalled, All };

  TextFiles files;
  std::vector<Metric> metrics;
  bool translate = false;
  int miniBatch = 32;
  int maxLength = 1000;
  SearchConfig search;
  std::vector<std::string> script;  ///< The program and its arguments.
  /// The script was a file at the start, so it is never treated as a line for the shell.
  bool scriptIsFile = false;
  std::string translationOutput;  ///< The path may contain {E}, {U}, {B} and {T}.
  bool quietTranslation = false;
  bool keepBest = false;

  int patience = 0;  ///< This many stalls end the run. 0 means that they never do.
  EndOn endOn = EndOn::First;
  Reset reset = Reset::Nothing;

  bool isOn() const { return translate || !metrics.empty(); }
};

}  // namespace fermata::trainer
