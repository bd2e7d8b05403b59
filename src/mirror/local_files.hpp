// Makes, walks and fills the folders that a mirror works in. All of it throws `std::system_error`.

#pragma once

#include <functional>
#include <string>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

/// Makes a folder and its parents. With `durably`, a power cut keeps them.
void makeFolders(FileSystem& files, const Path& folder, bool durably = false);

/// Calls `visit` with the path of each file under `folder`, from there. It follows no link, and
/// passes over what vanishes meanwhile. Throws `Stopped`.
void forEachFile(FileSystem& files, const Path& folder, const StopToken& stop,
                 const std::function<void(const std::string&)>& visit);

/// Gives a file that never changes a second name, or else copies it. Throws `Stopped`.
void linkOrCopy(FileSystem& files, const Path& from, const Path& to, const StopToken& stop);

/// Whether the file exists, and has the record's checksum. Throws `Stopped`.
bool matchesRecord(FileSystem& files, const Path& file, const FileRecord& record,
                   const StopToken& stop);

/// Returns eight hexadecimal digits that no other process will draw.
std::string randomDigits();

}  // namespace fermata::detail
