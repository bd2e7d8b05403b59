#include "fermata/notices.hpp"

#include <set>
#include <thread>
#include <utility>

#include "notices/metadata_service.hpp"

namespace fermata {

Cloud parseCloud(std::string_view name) {
  if (name == "aws") return Cloud::Aws;
  if (name == "gcp") return Cloud::Gcp;
  if (name == "azure") return Cloud::Azure;
  throw InputError("'" + std::string(name) + "' is not aws, gcp or azure");
}

class NoticeWatcher::Poller {
 public:
  Poller(StopSource& stop, const NoticeOptions& options, std::string endpoint, LogSink log)
      : stop_(stop),
        end_(stop.token()),
        period_(options.period),
        endpoint_(std::move(endpoint)),
        log_(std::move(log)),
        http_(endpoint_, end_.token()),
        service_(detail::serviceOf(options)) {
    log_(LogLevel::Info, "Watching " + endpoint_ + " for a preemption notice");
    thread_ = std::thread([this] { watch(); });
  }

  ~Poller() {
    end_.requestStop();
    thread_.join();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void watch() {
    Clock::time_point asked;
    do {
      asked = Clock::now();
      try {
        act(service_->ask(http_));
        if (std::exchange(failures_, 0) >= kFailuresToReport)
          log_(LogLevel::Info, "The metadata service answers again");
      } catch (const Stopped&) {
        return;
      } catch (const std::exception& error) {
        noteFailure(error);
      }
    } while (end_.token().sleepFor(
        std::chrono::ceil<std::chrono::milliseconds>(asked + period_ - Clock::now())));
  }

  void noteFailure(const std::exception& error) {
    if (++failures_ != kFailuresToReport) return;
    log_(LogLevel::Warning, "No preemption notice can be read from " + endpoint_ + ": " +
                                error.what() + ". Fermata keeps asking, and a signal still works");
  }

  void act(const detail::Notice& notice) {
    using enum detail::Notice::Kind;
    using namespace std::chrono;
    if (notice.kind == RaisedRisk && warnings_.insert(notice.id).second) {
      stop_.requestSave();
      log_(LogLevel::Info, notice.what + ", so a save is requested");
    }
    if (notice.kind != Preemption) return;
    const auto left =
        ceil<milliseconds>(notice.time.value_or(system_clock::time_point()) - system_clock::now());
    // A machine that has outlived its deadline may as well try for as long as it can.
    const bool hasDeadline = left > seconds(1);
    if (hasDeadline) stop_.setDeadline(Clock::now() + left);
    stop_.requestStop({StopReason::Kind::Notice});
    log_(LogLevel::Info,
         notice.what + (hasDeadline
                            ? "; " + std::to_string(round<seconds>(left).count()) + " s are left"
                            : ""));
  }

  /// The services limit their rate, so a single failure is no news.
  static constexpr std::uint64_t kFailuresToReport = 2;

  StopSource& stop_;
  StopSource end_;
  std::chrono::milliseconds period_;
  std::string endpoint_;
  LogSink log_;
  detail::HttpClient http_;
  std::unique_ptr<detail::MetadataService> service_;
  std::set<std::string> warnings_;
  std::uint64_t failures_ = 0;
  std::thread thread_;
};

NoticeWatcher::NoticeWatcher(StopSource& stop, const NoticeOptions& options, LogSink log) {
  if (options.cloud == Cloud::None) return;
  std::string endpoint = detail::endpointOf(options);
  if (endpoint.empty()) {
    throw InputError(
        "preemption notices can't be read, since AWS_EC2_METADATA_DISABLED is true; unset it, or "
        "name the service in FERMATA_METADATA_ENDPOINT");
  }
  poller_ = std::make_unique<Poller>(stop, options, std::move(endpoint), std::move(log));
}

NoticeWatcher::~NoticeWatcher() = default;

}  // namespace fermata
