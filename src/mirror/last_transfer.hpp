// Remembers, in the store, which of its generations last went to a mirror or came from one.

#pragma once

#include "mirror/catalog.hpp"

namespace fermata::detail {

/// A failure to write is ignored, since without the record a start only knows less.
void recordTransfer(const MirrorSite& site, const MirroredGeneration& mirrored);
/// Returns the id of the mirror's run if `local` is that generation, and otherwise an empty text.
std::string runOfTransfer(const MirrorSite& site, const Generation& local);

}  // namespace fermata::detail
