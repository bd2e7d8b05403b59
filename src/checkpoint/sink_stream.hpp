// Lets code that writes to a `std::ostream` write to a `ByteSink`.

#pragma once

#include <functional>
#include <iosfwd>

#include "fermata/file_system.hpp"

namespace fermata::detail {

/// Calls `produce` with a stream that writes to `sink`. Throws what either of them throws, or a
/// `SaveError` that names `file` if the stream is left in a failed state.
void streamInto(ByteSink& sink, const std::function<void(std::ostream&)>& produce,
                const Path& file);

}  // namespace fermata::detail
