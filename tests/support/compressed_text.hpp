// This file compresses text, for the tests that read compressed files.

#pragma once

#include <string>

namespace fermata::test {

/// These compress `text` into one gzip member, or one zstd frame.
std::string gzip(const std::string& text);
std::string zstd(const std::string& text);

}  // namespace fermata::test
