#include "mirror/shard_uploads.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include "mirror/local_files.hpp"

namespace fermata::detail {
namespace {

using namespace std::chrono_literals;

constexpr const char* kRequestsFolder = "requests";
constexpr const char* kRequested = ".todo";
constexpr const char* kAnswered = ".done";
constexpr const char* kRefused = ".failed";

std::string prefixOfRank(int rank) { return "rank" + std::to_string(rank) + "-"; }

}  // namespace

void uploadShards(const MirrorSite& site, const Path& root, const std::map<int, Shard>& shards,
                  const StopToken& stop) {
  using Clock = std::chrono::steady_clock;
  const Path folder = root / kRequestsFolder;
  const std::string attempt = randomDigits();
  const Shard& own = shards.at(0);
  std::map<int, std::string> awaited;
  std::uint64_t largest = 0;
  for (const auto& [rank, shard] : shards) {
    if (rank == 0) continue;
    std::string list;
    for (const std::string& object : shard.objects) list += object + '\n';
    makeFolders(site.files, folder);
    awaited[rank] = prefixOfRank(rank) + attempt;
    writeIntoPlace(site.files, list, folder / (awaited[rank] + kRequested));
    largest = std::max(largest, shard.bytes);
  }
  const Clock::time_point began = Clock::now();
  site.remote.upload(root, own.objects, stop);

  // A rank may have died. Sending its files twice does no harm, so this only has to be a guess.
  const double scale =
      std::clamp(static_cast<double>(largest) / (static_cast<double>(own.bytes) + 1), 1.0, 100.0);
  const auto until = Clock::now() + 5s + 2 * scale * (Clock::now() - began);
  ObjectNames left;
  while (!awaited.empty()) {
    // A listing makes a network file system look again, where `exists` may not.
    const std::vector<std::string> names = site.files.list(folder);
    std::erase_if(awaited, [&](const auto& request) {
      if (std::ranges::count(names, request.second + kAnswered) > 0) return true;
      if (std::ranges::count(names, request.second + kRefused) == 0 && Clock::now() < until)
        return false;
      site.log(LogLevel::Warning, "Rank " + std::to_string(request.first) +
                                      " has not uploaded its files, so rank 0 does that");
      const ObjectNames& objects = shards.at(request.first).objects;
      left.insert(objects.begin(), objects.end());
      return true;
    });
    if (!awaited.empty() && !stop.sleepFor(10ms)) throw Stopped();
  }
  if (!left.empty()) site.remote.upload(root, left, stop);
}

ShardServer::ShardServer(const MirrorSite& site, Path root, const StopToken& stop)
    : site_(site), root_(std::move(root)), stop_(stop) {
  thread_.add([this](const StopToken& end) { serve(end); });
}

std::string ShardServer::findRequest() const try {
  for (const std::string& name : site_.files.list(root_ / kRequestsFolder)) {
    if (name.starts_with(prefixOfRank(site_.options.ranks.rank)) && name.ends_with(kRequested))
      return Path(name).stem();
  }
  return "";
} catch (const std::system_error&) {
  return "";  // The folder exists only during an upload.
}

void ShardServer::serve(const StopToken& end) const {
  std::string request;
  std::optional<WorkerGroup> upload;
  while (end.sleepFor(stop_.stopRequested() ? 10ms : 100ms)) {
    if (std::exchange(request, findRequest()) == request) continue;
    upload.emplace(end);  // This ends the upload of a request that has been withdrawn.
    if (request.empty()) continue;
    upload->add([this, request](const StopToken& withdrawn) { answer(request, withdrawn); });
  }
}

/// If the answer can't be written, rank 0 has moved on, or soon takes over.
void ShardServer::answer(const std::string& request, const StopToken& withdrawn) const {
  const Path folder = root_ / kRequestsFolder;
  std::istringstream lines(readFile(site_.files, folder / (request + kRequested)));
  ObjectNames objects;
  for (std::string line; std::getline(lines, line);) objects.insert(line);
  const char* ending = kAnswered;
  try {
    // rclone passes over a file that it can't see, and still succeeds.
    for (const std::string& object : objects) site_.files.open(root_ / object);
    site_.remote.upload(root_, objects, withdrawn);
  } catch (const std::runtime_error& error) {
    if (findRequest() != request) return;
    site_.log(LogLevel::Warning,
              "This rank can't upload its files to " + site_.subject() + ": " + error.what());
    ending = kRefused;
  }
  site_.files.create(folder / (request + ending));
}

}  // namespace fermata::detail
