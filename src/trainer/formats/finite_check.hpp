// Checks that an array of floats is finite, while lanes write it.

#pragma once

#include <functional>

#include "fermata/file_content.hpp"

namespace fermata::trainer {

/// Returns an inspector for one array, which calls `ifNotFinite` when it finds such a value.
FileContent::Inspector finiteCheck(std::function<void()> ifNotFinite);

}  // namespace fermata::trainer
