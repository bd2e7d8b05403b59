#pragma once

#include <functional>

#include "trainer/state/replica.hpp"

namespace fermata::trainer {

/// Puts the weights, from live memory, in place of `file` beside `model`: a best or numbered model,
/// or one for a script. It is never a link to the published model, since copying over that would
/// change it. `makeWay` gets its checksum just before the rename. The caller syncs the directory.
/// Throws `Stopped` or `std::system_error`.
void exportModel(FileSystem& files, const Path& model, const Path& file, const Replica& replica,
                 const StopToken& stop, const std::function<void(const std::string&)>& makeWay);

/// Of the same weights. Throws `Stopped`.
std::string checksumOfWeights(const Replica& replica, const StopToken& stop);

}  // namespace fermata::trainer
