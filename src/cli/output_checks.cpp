#include "cli/output_checks.hpp"

#include <fmt/format.h>

#include "base/paths.hpp"
#include "cli/printer.hpp"

namespace fermata {

void requireFolderOf(const Options& options, std::string_view name) {
  const Path folder = directoryOf(options.text(name));
  if (std::error_code error; !std::filesystem::is_directory(folder, error)) {
    throw options.error(name,
                        fmt::format("is in '{}', but there is no such folder", folder.string()));
  }
}

void requireSafeOutput(const Options& options, std::string_view name,
                       const std::function<void(const Path&)>& checkMore) {
  const Path output = options.text(name);
  std::error_code ignored;
  if (std::filesystem::is_directory(output, ignored))
    throw options.error(name, fmt::format("names a folder, '{}'", output.string()));
  if (output.empty() || isStandardOutput(output) || std::filesystem::is_other(output, ignored))
    return;
  if (isSameFile(output, "/dev/stdin"))
    throw options.error(name, fmt::format("would overwrite '{}', its own input", output.string()));
  if (checkMore) checkMore(output);
  // Another run's files are hard links into its store, so writing text to one would destroy its
  // checkpoint.
  if (matches("*.npz?(.progress.yml|.checkpoints/*)", resolved(output))) {
    throw options.error(
        name,
        fmt::format("would overwrite '{}', which is named as a model's file is", output.string()));
  }
}

}  // namespace fermata
