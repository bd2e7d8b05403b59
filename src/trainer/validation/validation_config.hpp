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

  /// Lower is better for these, and higher for the others.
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
  bool scriptIsFile = false;  ///< It was one at the start, and so is never a line for the shell.
  std::string translationOutput;  ///< May hold {E}, {U}, {B} and {T}.
  bool quietTranslation = false;
  bool keepBest = false;

  int patience = 0;  ///< The stalls that end the run, or 0.
  EndOn endOn = EndOn::First;
  Reset reset = Reset::Nothing;

  bool isOn() const { return translate || !metrics.empty(); }
};

}  // namespace fermata::trainer
