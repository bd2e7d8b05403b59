#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fermata/schedule.hpp"
#include "trainer/cli/options.hpp"
#include "trainer/data/vocabulary_builder.hpp"
#include "trainer/search/beam_search.hpp"

// Typed values that several commands take. Each throws an `InputError` that names the option.
namespace fermata::trainer {

inline constexpr int kLargestSize = 1 << 20;
inline constexpr int kMostThreads = 4096;

int sizeOption(const Options& options, std::string_view name);
std::uint64_t countOption(const Options& options, std::string_view name);
int maxLength(const Options& options, std::string_view name);
int vocabularySize(const Options& options, std::string_view name, std::size_t index = 0);

TextFiles textFiles(const Options& options, std::string_view name);
VocabularyFiles vocabularyFiles(const Options& options);
/// Still without its size.
VocabularyRecipe vocabularyRecipe(const Options& options);
SearchConfig searchConfig(const Options& options);
/// Still without its vocabulary sizes.
ModelConfig architecture(const Options& options);

/// `text` is the option's value, or a part of it.
Amount amount(const Options& options, std::string_view name, std::string_view text);
std::chrono::milliseconds duration(const Options& options, std::string_view name,
                                   std::string_view text);

}  // namespace fermata::trainer
