#include "notices/http_client.hpp"

#include <stdexcept>
#include <utility>

#include "fermata/errors.hpp"

#ifdef FERMATA_HAS_CURL

#include <curl/curl.h>
#include <dlfcn.h>

namespace fermata::detail {
namespace {

/// Linking libcurl would load some thirty libraries into every host, whether or not it asks for
/// notices. The library is never unloaded, because those may register exit handlers.
template <class Function>
Function* curlFunction(const char* name) {
  static void* const kLibcurl = ::dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  void* found = kLibcurl != nullptr ? ::dlsym(kLibcurl, name) : nullptr;
  if (found == nullptr) {
    throw InputError(
        "preemption notices need libcurl 7.28 or later, and libcurl.so.4 can't be loaded; on "
        "Debian or Ubuntu, install libcurl4");
  }
  return reinterpret_cast<Function*>(found);
}

#define FERMATA_CURL(name) curlFunction<decltype(curl_##name)>("curl_" #name)

std::size_t collectBody(const char* bytes, std::size_t /*one*/, std::size_t count, void* body) {
  constexpr std::size_t kLongestReply = 1 << 20;
  auto& text = *static_cast<std::string*>(body);
  if (text.size() + count > kLongestReply) return 0;
  text.append(bytes, count);
  return count;
}

}  // namespace

/// A transfer goes through the "multi" interface, because only that can be left at any moment.
class HttpClient::Curl {
 public:
  Curl(std::string endpoint, StopToken stop)
      : endpoint_(std::move(endpoint)), stop_(std::move(stop)) {
    if (!multi_) throw std::runtime_error("libcurl can't start");
  }

  HttpReply send(const HttpRequest& request) {
    constexpr long kReplyTimeoutMs = 4000;
    HttpReply reply;
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr,
                                                               FERMATA_CURL(slist_free_all));
    for (const std::string& header : request.headers)
      headers.reset(FERMATA_CURL(slist_append)(headers.release(), header.c_str()));
    const auto close = [this](CURL* handle) {
      removeHandle_(multi_.get(), handle);
      cleanUp_(handle);
    };
    const std::unique_ptr<CURL, decltype(close)> easy(FERMATA_CURL(easy_init)(), close);
    if (!easy) throw std::runtime_error("libcurl can't start");

    const auto set = FERMATA_CURL(easy_setopt);
    set(easy.get(), CURLOPT_URL, (endpoint_ + request.path).c_str());
    set(easy.get(), CURLOPT_CUSTOMREQUEST, request.method);
    set(easy.get(), CURLOPT_HTTPHEADER, headers.get());
    set(easy.get(), CURLOPT_PROXY, "");
    set(easy.get(), CURLOPT_NOSIGNAL, 1L);
    set(easy.get(), CURLOPT_TIMEOUT_MS, kReplyTimeoutMs);
    set(easy.get(), CURLOPT_WRITEFUNCTION, collectBody);
    set(easy.get(), CURLOPT_WRITEDATA, &reply.body);
    FERMATA_CURL(multi_add_handle)(multi_.get(), easy.get());

    const CURLcode result = transfer();
    if (result == CURLE_WRITE_ERROR) throw std::runtime_error("its reply is far too long");
    if (result != CURLE_OK) throw std::runtime_error(FERMATA_CURL(easy_strerror)(result));
    FERMATA_CURL(easy_getinfo)(easy.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    return reply;
  }

 private:
  CURLcode transfer() {
    constexpr int kStopCheckMs = 10;
    for (int running = 0;; wait_(multi_.get(), nullptr, 0, kStopCheckMs, nullptr)) {
      stop_.throwIfStopped();
      if (perform_(multi_.get(), &running) != CURLM_OK) return CURLE_FAILED_INIT;
      if (running == 0) break;
      // While a name is being resolved, the wait has no descriptor, and returns at once.
      if (!stop_.sleepFor(std::chrono::milliseconds(1))) throw Stopped();
    }
    int left = 0;
    const CURLMsg* done = FERMATA_CURL(multi_info_read)(multi_.get(), &left);
    return done != nullptr ? done->data.result : CURLE_FAILED_INIT;
  }

  std::string endpoint_;
  StopToken stop_;
  decltype(curl_multi_wait)* wait_ = FERMATA_CURL(multi_wait);
  decltype(curl_multi_perform)* perform_ = FERMATA_CURL(multi_perform);
  decltype(curl_multi_remove_handle)* removeHandle_ = FERMATA_CURL(multi_remove_handle);
  decltype(curl_easy_cleanup)* cleanUp_ = FERMATA_CURL(easy_cleanup);
  CURLcode initialised_ = FERMATA_CURL(global_init)(CURL_GLOBAL_DEFAULT);
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{
      initialised_ == CURLE_OK ? FERMATA_CURL(multi_init)() : nullptr, FERMATA_CURL(multi_cleanup)};
};

}  // namespace fermata::detail

#else

class fermata::detail::HttpClient::Curl {
 public:
  Curl(const std::string& /*endpoint*/, const StopToken& /*stop*/) { refuse(); }
  [[noreturn]] static HttpReply send(const HttpRequest& /*request*/) { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw InputError(
        "preemption notices need libcurl, and this Fermata was built without it; on Debian or "
        "Ubuntu, install libcurl4-openssl-dev and build again");
  }
};

#endif

namespace fermata::detail {

HttpClient::HttpClient(std::string endpoint, StopToken stop)
    : curl_(std::make_unique<Curl>(std::move(endpoint), std::move(stop))) {}

HttpClient::~HttpClient() = default;

HttpReply HttpClient::send(const HttpRequest& request) { return curl_->send(request); }

}  // namespace fermata::detail
