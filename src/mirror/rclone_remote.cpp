// Reaches an object store by running rclone, which finds its own credentials.
#include <algorithm>
#include <sstream>

#include "base/environment_variable.hpp"
#include "base/number.hpp"
#include "base/paths.hpp"
#include "fermata/limits.hpp"
#include "mirror/remote.hpp"
#include "workers/exec_arguments.hpp"
#include "workers/spawn.hpp"

namespace fermata::detail {
namespace {

using Variables = std::map<std::string, std::string>;

std::string firstVariableOf(const char* one, const char* other) {
  const std::string value = environmentVariable(one);
  return value.empty() ? environmentVariable(other) : value;
}

/// These are variables and not flags, so that a user's own value wins, and so that an older rclone
/// ignores those that it doesn't know.
Variables settingsFor(const std::string& backend) {
  // The mirror tries again by itself, and must hear of a failure soon.
  Variables settings{{"RCLONE_RETRIES", "1"},
                     {"RCLONE_LOW_LEVEL_RETRIES", "3"},
                     {"RCLONE_CONTIMEOUT", "10s"},
                     {"RCLONE_TIMEOUT", "30s"}};
  if (backend == "s3") {
    const std::string endpoint = firstVariableOf("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const bool isAws = endpoint.empty() && environmentVariable("RCLONE_S3_ENDPOINT").empty();
    settings.insert({{"RCLONE_S3_ENV_AUTH", "true"},
                     {"RCLONE_S3_PROVIDER", isAws ? "AWS" : "Other"},
                     {"RCLONE_S3_ENDPOINT", endpoint},
                     {"RCLONE_S3_REGION", firstVariableOf("AWS_REGION", "AWS_DEFAULT_REGION")},
                     {"RCLONE_S3_NO_CHECK_BUCKET", "true"},
                     // The server checks the MD5 of each request, and a start checks what it
                     // fetches. Any further checksum takes a pass of its own.
                     {"RCLONE_S3_DISABLE_CHECKSUM", "true"},
                     {"RCLONE_IGNORE_CHECKSUM", "true"}});
  } else if (backend == "gcs") {
    settings.insert({{"RCLONE_GCS_ENV_AUTH", "true"},
                     {"RCLONE_GCS_BUCKET_POLICY_ONLY", "true"},
                     {"RCLONE_GCS_NO_CHECK_BUCKET", "true"}});
  } else {
    settings.insert({{"RCLONE_AZUREBLOB_ENV_AUTH", "true"},
                     {"RCLONE_AZUREBLOB_NO_CHECK_CONTAINER", "true"},
                     {"RCLONE_AZUREBLOB_DISABLE_CHECKSUM", "true"}});
  }
  std::erase_if(settings, [](const auto& setting) {
    return setting.second.empty() || std::getenv(setting.first.c_str()) != nullptr;
  });
  // Some releases of rclone can't start while this is set, and all take it under their own name.
  if (const std::string bundle = environmentVariable("AWS_CA_BUNDLE");
      backend == "s3" && !bundle.empty()) {
    settings["AWS_CA_BUNDLE"] = "";
    if (std::getenv("RCLONE_CA_CERT") == nullptr) settings["RCLONE_CA_CERT"] = bundle;
  }
  return settings;
}

/// Returns rclone's last message as one line. A URL's query may be a credential, and is left out.
std::string lastMessageIn(const std::string& errors) {
  std::istringstream lines(errors);
  std::string message;
  for (std::string line; std::getline(lines, line);) {
    constexpr std::size_t kTimeLength = std::string_view("2027/01/01 12:00:00 ").size();
    if (line.size() > kTimeLength && line[4] == '/' && line[kTimeLength - 1] == ' ') {
      message = line.substr(kTimeLength);
    } else {
      message += (message.empty() ? "" : " ") + line;
    }
  }
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' '; }, ' ');
  for (std::size_t at = 0; (at = message.find('?', at)) != std::string::npos;)
    message.erase(at, message.find_first_of(" \"", at) - at);
  constexpr std::size_t kLongestMessage = 500;
  return message.substr(0, kLongestMessage);
}

class RcloneRemote final : public Remote {
 public:
  RcloneRemote(std::string url, std::string backend, const std::string& path)
      : url_(std::move(url)),
        backend_(std::move(backend)),
        starts_(":" + backend_ + ":" + (Path(path) / kStartsFolder).lexically_normal().native()),
        settings_(settingsFor(backend_)) {}

  std::string name() const override { return url_; }

  ObjectSizes list(const StopToken& stop) override {
    const SpawnResult result = runWatched({"lsf", "--recursive", "--files-only", "--format=sp",
                                           "--separator= ", "--low-level-retries=2", starts_},
                                          stop);
    constexpr int kDirectoryNotFound = 3;  // Within a bucket, every folder exists.
    if (result.status == kDirectoryNotFound)
      throw InputError("the bucket of the mirror '" + url_ + "' doesn't exist; create it first");
    requireSuccess(result);
    ObjectSizes objects;
    std::istringstream lines(result.output);
    for (std::string size, name; lines >> size && std::getline(lines.ignore(), name);)
      objects[name] = parseNumber<std::uint64_t>(size).value_or(0);
    return objects;
  }

  void upload(const Path& root, const ObjectNames& objects, const StopToken& stop) override {
    runFor(objects, {"copy", "--size-only", absolutePath(root), starts_}, stop);
  }

  void download(const ObjectNames& objects, const Path& root, const StopToken& stop) override {
    runFor(objects, {"copy", "--no-check-dest", starts_, absolutePath(root)}, stop);
  }

  void remove(const ObjectNames& objects, const StopToken& stop) override {
    runFor(objects, {"delete", starts_}, stop);
  }

  /// S3 keeps the parts for ever, and charges for them. This aborts uploads older than a day. It
  /// may lack the permission, which costs only that storage.
  void cleanUp(const StopToken& stop) override {
    if (backend_ == "s3") runWatched({"cleanup", starts_}, stop);
  }

 private:
  SpawnResult run(std::vector<std::string> words, const StopToken& stop,
                  std::string input = {}) const {
    words.insert(words.begin(), {"rclone", "--config=/dev/null"});
    SpawnResult result = spawnAndWait({std::move(words), settings_, std::move(input)}, stop);
    if (result.status == kNotFound || result.status == kCannotRun) {
      throw InputError("the mirror '" + url_ +
                       "' needs rclone, which is not on the PATH; install it, as with 'apt install "
                       "rclone'");
    }
    return result;
  }

  void runFor(const ObjectNames& objects, std::vector<std::string> words,
              const StopToken& stop) const {
    if (objects.empty()) return;
    std::string list;
    for (const std::string& object : objects) list += object + '\n';
    words.insert(words.end(), {"--files-from-raw=-", "--no-traverse"});
    requireSuccess(runWatched(std::move(words), stop, std::move(list)));
  }

  SpawnResult runWatched(std::vector<std::string> words, const StopToken& stop,
                         std::string input = {}) const {
    StopSource stopOrDown(stop);
    WorkerGroup watch(stop);
    watch.add([&](const StopToken& end) { watchServer(stopOrDown, end); });
    try {
      return run(std::move(words), stopOrDown.token(), std::move(input));
    } catch (const Stopped&) {
      stop.throwIfStopped();
      std::rethrow_exception(watch.waitForAll().at(0).error);
    }
  }

  /// With a server that is down or silent, rclone tries again with ever longer pauses, and says
  /// nothing for minutes. So a long call is ended once two small requests in a row have failed.
  void watchServer(StopSource& call, const StopToken& end) const {
    using namespace std::chrono_literals;
    for (auto pause = 1500ms; end.sleepFor(pause); pause = 4000ms) {
      if (probe(end).empty() || !end.sleepFor(500ms)) continue;
      if (const std::string failure = probe(end); !failure.empty()) {
        call.requestStop();
        throw std::runtime_error(failure);
      }
    }
  }

  /// Returns why a small listing has failed, or an empty text.
  std::string probe(const StopToken& end) const try {
    StopSource endOrLate(end);
    const StopTriggers clock(endOrLate,
                             {.deadline = StopTriggers::Clock::now() + std::chrono::seconds(10)});
    return failureOf(run({"lsf", "--low-level-retries=1", starts_}, endOrLate.token()));
  } catch (const Stopped&) {
    end.throwIfStopped();
    return "the server hasn't answered for 10 s";
  }

  static std::string failureOf(const SpawnResult& result) {
    if (result.succeeded()) return "";
    const std::string message = lastMessageIn(result.errors);
    return "rclone " + result.ending() + (message.empty() ? "" : ": ") + message;
  }

  static void requireSuccess(const SpawnResult& result) {
    if (!result.succeeded()) throw std::runtime_error(failureOf(result));
  }

  std::string url_;
  std::string backend_;
  std::string starts_;
  Variables settings_;
};

}  // namespace

std::unique_ptr<Remote> rcloneRemote(const std::string& url) {
  const Variables backends{{"s3", "s3"}, {"gs", "gcs"}, {"az", "azureblob"}};
  const std::size_t colon = url.find("://");
  const auto backend = backends.find(url.substr(0, colon));
  const std::string path = colon == std::string::npos ? "" : url.substr(colon + 3);
  const std::string bucket = path.substr(0, path.find('/'));
  const bool isPlain =
      std::ranges::none_of(path, [](unsigned char c) { return c < ' ' || c == '?' || c == '@'; }) &&
      ("/" + path + "/").find("/../") == std::string::npos;
  // The text isn't repeated, since it may hold a credential.
  if (backend == backends.end() || bucket.empty() || bucket.find(':') != std::string::npos ||
      !isPlain) {
    throw InputError(
        "a mirror is a folder, s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH. Its "
        "endpoint and credentials come from the environment, and a folder whose name has a colon "
        "starts with ./");
  }
  return std::make_unique<RcloneRemote>(url, backend->second, path);
}

}  // namespace fermata::detail
