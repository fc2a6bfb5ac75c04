#include "import/hub/http.h"

// The options that replace CURLOPT_PROTOCOLS need libcurl 7.85, which Ubuntu 22.04 lacks.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <new>

#include "base/fail.h"
#include "base/files.h"

namespace lobula::hub {
namespace {

constexpr long kConnectSeconds = 20;
constexpr long kRedirects = 10;

/// Loaded at the first download: linked, libcurl and the libraries it needs add 5 ms and 7 MB to every run.
class Curl {
  template <class Function>
  Function* find(const char* name) const {
    void* symbol = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (symbol == nullptr)
      fail<FileError>("downloading needs libcurl.so.4, which cannot be loaded; install it (apt install libcurl4)");
    return reinterpret_cast<Function*>(symbol);
  }

  void* library_ = dlopen("libcurl.so.4", RTLD_NOW);

 public:
  Curl() { find<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT); }

  decltype(&curl_easy_init) easy_init = find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_cleanup) easy_cleanup = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
  decltype(&curl_easy_setopt) easy_setopt = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_getinfo) easy_getinfo = find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  decltype(&curl_easy_perform) easy_perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_strerror) easy_strerror = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
};

const Curl& curl() {
  static const Curl loaded;
  return loaded;
}

struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  std::exception_ptr thrown;
};

std::size_t pass_on(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  curl_off_t total = 0;
  curl().easy_getinfo(transfer.handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
  try {
    transfer.request.receive({bytes, count}, std::max<curl_off_t>(total, 0));
    return count;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

}  // namespace

HttpOutcome http_get(const HttpRequest& request) {
  std::array<char, CURL_ERROR_SIZE> detail{};
  std::string authorization = "Authorization: Bearer " + request.bearer_token;
  curl_slist headers{authorization.data(), nullptr};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl().easy_init(), curl().easy_cleanup);
  if (!handle) throw std::bad_alloc();
  Transfer transfer{request, handle.get()};

  const auto set = [&](CURLoption option, auto value) { curl().easy_setopt(handle.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS, long{request.url.starts_with("http://") ? CURLPROTO_HTTP | CURLPROTO_HTTPS : CURLPROTO_HTTPS});
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, kRedirects);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.stall_seconds);
  set(CURLOPT_USERAGENT, "lobula/" LOBULA_VERSION);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_WRITEFUNCTION, pass_on);
  set(CURLOPT_WRITEDATA, &transfer);
  if (!request.bearer_token.empty()) set(CURLOPT_HTTPHEADER, &headers);
  if (const std::string bundle = environment("CURL_CA_BUNDLE"); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());

  const CURLcode code = curl().easy_perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  HttpOutcome outcome;
  curl().easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &outcome.status);
  if (code != CURLE_OK) outcome.failure = detail[0] != '\0' ? detail.data() : curl().easy_strerror(code);
  return outcome;
}

}  // namespace lobula::hub
