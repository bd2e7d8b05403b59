// Works out whether a path that a user gives names the trainer's model or another program's store.

#pragma once

#include "fermata/file_system.hpp"

namespace fermata::tools {

struct RunName {
  explicit RunName(Path given) : path(std::move(given)) {
    // The trainer's own store stands for its model, whose other files matter too.
    if (Path folder = (path / "").parent_path(); folder.string().ends_with(".npz.checkpoints"))
      path = folder.replace_extension();
    std::error_code ignored;
    isModel = !std::filesystem::is_directory(path, ignored);
  }

  Path store() const { return isModel ? Path(path.string() + ".checkpoints") : path; }

  Path path;
  bool isModel = false;
};

}  // namespace fermata::tools
