#include "notices/metadata_service.hpp"

#include <strings.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <sstream>
#include <stdexcept>

#include "base/environment_variable.hpp"

namespace fermata::detail {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;
using enum Notice::Kind;

[[noreturn]] void failToUnderstand() { throw std::runtime_error("its reply makes no sense"); }

std::string bodyOf(const HttpReply& reply) {
  if (reply.status != 200)
    throw std::runtime_error("it answers with status " + std::to_string(reply.status));
  return reply.body.substr(0, reply.body.find_last_not_of(" \r\n") + 1);
}

/// JSON is a subset of YAML.
YAML::Node objectIn(const HttpReply& reply) try {
  const YAML::Node root = YAML::Load(bodyOf(reply));
  if (!root.IsMap()) failToUnderstand();
  return root;
} catch (const YAML::Exception&) {
  failToUnderstand();
}

std::string fieldOf(const YAML::Node& object, const char* key) {
  return object.IsMap() ? object[key].as<std::string>("") : "";
}

std::optional<WallClock::time_point> timeIn(const std::string& text, const char* format) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  std::tm utc{};
  constexpr int kLastYearOfTheClock = 2200 - 1900;
  if (!(in >> std::get_time(&utc, format)) || utc.tm_year < 70 || utc.tm_year > kLastYearOfTheClock)
    return std::nullopt;
  return WallClock::from_time_t(::timegm(&utc));
}

/// Version 2 of EC2's service, whose requests carry a token that expires.
class AwsService final : public MetadataService {
 public:
  Notice ask(HttpClient& http) override {
    if (const HttpReply reply = get(http, "spot/instance-action"); reply.status != 404) {
      const YAML::Node notice = objectIn(reply);
      const std::string action = fieldOf(notice, "action");
      if (action != "terminate" && action != "stop" && action != "hibernate") failToUnderstand();
      return {Preemption, "AWS will " + action + " this machine", "",
              timeIn(fieldOf(notice, "time"), "%Y-%m-%dT%H:%M:%S")};
    }
    const HttpReply reply = get(http, "events/recommendations/rebalance");
    if (reply.status == 404) return {};
    const std::string since = fieldOf(objectIn(reply), "noticeTime");
    if (since.empty()) failToUnderstand();
    // A machine gets one recommendation, which then stands.
    return {RaisedRisk, "AWS warns of a raised risk of interruption", "rebalance"};
  }

 private:
  HttpReply get(HttpClient& http, const std::string& item) {
    for (bool renewed = token_.empty();; renewed = true) {
      if (renewed) renewToken(http);
      HttpReply reply =
          http.send({"GET", "/latest/meta-data/" + item, {"X-aws-ec2-metadata-token: " + token_}});
      if (reply.status != 401 || renewed) return reply;
    }
  }

  void renewToken(HttpClient& http) {
    token_.clear();
    const std::string token =
        bodyOf(http.send({"PUT",
                          "/latest/api/token",
                          {"X-aws-ec2-metadata-token-ttl-seconds: 21600", "Content-Length: 0"}}));
    if (token.empty() || !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }))
      failToUnderstand();
    token_ = token;
  }

  std::string token_;
};

class GcpService final : public MetadataService {
 public:
  explicit GcpService(std::chrono::milliseconds grace)
      : lead_(std::max<std::chrono::milliseconds>(grace, 30s)) {}

  Notice ask(HttpClient& http) override {
    const std::string preempted = bodyOf(
        http.send({"GET", "/computeMetadata/v1/instance/preempted", {"Metadata-Flavor: Google"}}));
    if (preempted == "FALSE") return {};
    if (preempted != "TRUE") failToUnderstand();
    return {Preemption, "Google Cloud has preempted this machine", "", WallClock::now() + lead_};
  }

 private:
  std::chrono::milliseconds lead_;
};

/// Scheduled Events. It never approves an event, since that would start it early for every machine
/// that the event lists.
class AzureService final : public MetadataService {
 public:
  Notice ask(HttpClient& http) override {
    const YAML::Node events =
        objectIn(get(http, "scheduledevents?api-version=2020-07-01"))["Events"];
    if (!events || !events.IsSequence()) failToUnderstand();
    Notice first;
    for (const YAML::Node& event : events) {
      const Notice notice = noticeOf(event);
      if (notice.kind == None || !isForThisMachine(event["Resources"], http)) continue;
      if (notice.kind > first.kind || (notice.kind == first.kind && notice.time < first.time))
        first = notice;
    }
    return first;
  }

 private:
  static HttpReply get(HttpClient& http, const std::string& item) {
    return http.send({"GET", "/metadata/" + item, {"Metadata: true"}});
  }

  static Notice noticeOf(const YAML::Node& event) {
    const std::string type = fieldOf(event, "EventType");
    const bool endsProcesses =
        type == "Preempt" || type == "Terminate" || type == "Redeploy" || type == "Reboot";
    if (!endsProcesses && type != "Freeze") return {};
    const auto time = timeIn(fieldOf(event, "NotBefore"), "%a, %d %b %Y %H:%M:%S");
    // An ordinary notice is of up to 15 minutes. Maintenance may be announced days ahead.
    const bool isNear = !time || *time - WallClock::now() < 16min;
    return {endsProcesses && isNear ? Preemption : RaisedRisk,
            "Azure has scheduled the event '" + type + "' for this machine",
            fieldOf(event, "EventId"), time};
  }

  /// A machine hears of its neighbours' events too. If it can't learn its own name, it takes each
  /// event for its own, because a needless stop costs less than a missed one.
  bool isForThisMachine(const YAML::Node& resources, HttpClient& http) {
    try {
      if (name_.empty())
        name_ = bodyOf(get(http, "instance/compute/name?api-version=2021-02-01&format=text"));
    } catch (const std::runtime_error&) {
      return true;
    }
    if (name_.empty() || !resources || !resources.IsSequence()) return true;
    return std::any_of(resources.begin(), resources.end(), [&](const YAML::Node& resource) {
      return ::strcasecmp(resource.Scalar().c_str(), name_.c_str()) == 0;
    });
  }

  std::string name_;
};

bool variableIs(const char* name, const char* value) {
  return ::strcasecmp(environmentVariable(name).c_str(), value) == 0;
}

std::string endpointInEnvironment(Cloud cloud) {
  std::string given = environmentVariable("FERMATA_METADATA_ENDPOINT");
  if (given.empty() && cloud == Cloud::Aws) {
    if (variableIs("AWS_EC2_METADATA_DISABLED", "true")) return "";
    given = environmentVariable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    if (given.empty() && variableIs("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6"))
      given = "http://[fd00:ec2::254]";
  }
  if (given.empty() && cloud == Cloud::Gcp) given = environmentVariable("GCE_METADATA_HOST");
  return given.empty() ? "http://169.254.169.254" : given;
}

}  // namespace

std::unique_ptr<MetadataService> serviceOf(const NoticeOptions& options) {
  if (options.cloud == Cloud::Aws) return std::make_unique<AwsService>();
  if (options.cloud == Cloud::Gcp) return std::make_unique<GcpService>(options.grace);
  return std::make_unique<AzureService>();
}

std::string endpointOf(const NoticeOptions& options) {
  std::string url =
      options.endpoint.empty() ? endpointInEnvironment(options.cloud) : options.endpoint;
  if (url.empty()) return url;
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  if (!url.starts_with("http://") && !url.starts_with("https://"))
    throw InputError("the endpoint of the metadata service must be an HTTP URL, not '" + url + "'");
  return url.substr(0, url.find_last_not_of('/') + 1);
}

}  // namespace fermata::detail
