#pragma once

#include <functional>
#include <iosfwd>

#include "fermata/file_system.hpp"

namespace fermata::detail {

/// Gives `produce` a stream that ends in `sink`. Throws what either throws, or `SaveError`, naming
/// `file`, if the stream is left in a failed state.
void streamInto(ByteSink& sink, const std::function<void(std::ostream&)>& produce,
                const Path& file);

}  // namespace fermata::detail
