// Declares the trainer's groups of options. Each file in this folder has one topic's tables, and
// the functions that turn those options into typed settings.
//
// To add an option, give it a row in a table, and read it in the function below that table. Every
// function throws an `InputError` that names the option at fault. What the log should say about an
// option goes into `remarks`, which is a parameter or a member of `Settings`.

#pragma once

#include "cli/options.hpp"
#include "trainer/commands/settings.hpp"
#include "trainer/inference/alignment_text.hpp"

namespace fermata::trainer {

// general_options.cpp
extern const OptionGroup kGeneralOptions;
LogConfig logConfig(const Options& options);
/// Returns what --version or --dump-config asks to print, or an empty text.
std::string textToPrint(const Options& options);
/// Makes the `run` function of a command other than train. It reads the options, handles the
/// general ones, and then calls `body`.
std::function<int(Invocation&)> withGeneralOptions(void (*body)(const Options&, const StopToken&,
                                                                const Reporter&));

// device_options.cpp
extern const OptionGroup kDeviceOptions, kRankOptions;
inline constexpr int kMaxThreads = 4096;
int cpuThreads(const Options& options);
DeviceChoice deviceChoice(const Options& options, Words& remarks);
RankConfig rankConfig(const Options& options, Words& remarks);

// model_options.cpp
extern const OptionGroup kModelOptions, kSearchOptions;
/// The caller must fill in the sizes of the vocabularies.
ModelConfig architecture(const Options& options);
SearchConfig searchConfig(const Options& options);

// data_options.cpp
extern const OptionGroup kDataOptions, kSentencePieceOptions;
int vocabularySize(const Options& options, std::string_view name, std::size_t index = 0);
TextFiles textFiles(const Options& options, std::string_view name);
VocabularyFiles vocabularyFiles(const Options& options);
/// The caller must fill in the size of the vocabulary.
VocabularyRecipe vocabularyRecipe(const Options& options);
void readDataOptions(const Options& options, Settings& settings);

// text_options.cpp
extern const OptionGroup kTextOptions, kIdleTextOptions;
std::optional<AlignmentFormat> alignmentFormat(const Options& options);

// annotation_options.cpp
extern const OptionGroup kAnnotationOptions;
/// Whether this value of a file option stands for something else: for no file, a field or a URL.
bool namesNoFile(std::string_view name, const std::string& value);
/// Call it after `readDataOptions`.
void readAnnotationOptions(const Options& options, TrainSettings& train);

// The rest are for train alone: run_options.cpp, stop_options.cpp and so on.
extern const OptionGroup kRunOptions, kStopOptions, kTrainingOptions, kScheduleOptions,
    kSavingOptions, kValidationOptions;
/// Reads an amount that must be able to end at any update, and so can't be in epochs.
Amount fineAmount(const Options& options, std::string_view name, std::size_t index = 0);
void readRunOptions(const Options& options, TrainSettings& train);
void readStopOptions(const Options& options, Settings& settings);
void readTrainingOptions(const Options& options, TrainSettings& train);
void readScheduleOptions(const Options& options, Settings& settings);
void readSavingOptions(const Options& options, TrainSettings& train);
void readValidationOptions(const Options& options, Settings& settings);

}  // namespace fermata::trainer
