// Works out whether a path that a user gives names the trainer's model or another program's store.

#pragma once

#include "fermata/file_system.hpp"

namespace fermata::tools {

/// Returns the path of one of a model's folders, such as ".checkpoints". It is beside the model,
/// unless there is a `checkpointDir`. Models of the same name may share that, so a checksum of the
/// model's folder tells them apart there.
Path folderOfModel(const Path& model, const char* ending, const Path& checkpointDir);
/// Returns the store of a model, by the --checkpoint-dir in its saved options. It doesn't throw.
Path findStoreOf(const Path& model);

struct RunName {
  explicit RunName(Path given) : path(std::move(given)) {
    // The trainer's own store stands for its model, whose other files matter too.
    if (Path folder = (path / "").parent_path(); folder.string().ends_with(".npz.checkpoints"))
      path = folder.replace_extension();
    std::error_code ignored;
    isModel = !std::filesystem::is_directory(path, ignored);
  }

  Path store() const { return isModel ? findStoreOf(path) : path; }

  Path path;
  bool isModel = false;
};

}  // namespace fermata::tools
