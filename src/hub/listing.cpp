#include "hub/listing.h"

#include <ctime>

#include "service/log.h"
#include "service/text.h"

namespace lobula::hub {
namespace {

namespace http = service::http;
using service::json_string;

constexpr std::int64_t kPageRows = 1000;

/// As Python's isoformat().
std::string date_text(Time time) {
  const std::time_t seconds = time / kSecond;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}+00:00", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     time % kSecond == 0 ? "" : fmt::format(".{:06}", time % kSecond));
}

std::string json_or_null(const std::optional<std::string>& text) { return text ? json_string(*text) : "null"; }

class Pages : public http::BodySource {
 public:
  Pages(Listing listing, Store& store, Store& later)
      : listing_(std::move(listing)),
        later_(later),
        from_(listing_.period.from),
        first_(listing_.opening + read(store)) {}

  bool is_complete() const { return device_ == listing_.devices.size(); }
  const std::string& first() const { return first_; }

  std::optional<std::uint64_t> size() const override { return std::nullopt; }

  void next(Deliver deliver) override {
    std::string page = std::exchange(first_, "");
    try {
      if (page.empty() && !is_complete()) page = read(later_);
    } catch (const FileError& error) {
      log(service::Level::Error, error.what());  // The client gets JSON that is plainly cut off.
    }
    deliver(page.empty() ? nullptr : std::make_shared<const std::string>(std::move(page)));
  }

 private:
  std::string read(Store& store) {
    std::string page;
    for (std::int64_t room = kPageRows; room > 0 && !is_complete();) {
      const std::string& id = listing_.devices[device_];
      for (const Statistic& statistic : store.statistics(id, {from_, listing_.period.to}, room)) {
        page += std::exchange(separator_, ",") + to_json(id, statistic);
        from_ = statistic.time + 1;
        --room;
      }
      if (room == 0) break;
      ++device_;
      from_ = listing_.period.from;
    }
    return is_complete() ? page + listing_.closing : page;
  }

  const Listing listing_;
  Store& later_;
  std::size_t device_ = 0;
  Time from_;
  const char* separator_ = "";
  std::string first_;
};

}  // namespace

std::string to_json(const std::string& device, const Statistic& statistic) {
  return fmt::format(R"({{"device_id":{},"datetime":"{}","statistic_type":"{}","people_with_mask":{},)"
                     R"("people_without_mask":{},"people_total":{}}})",
                     json_string(device), date_text(statistic.time), statistic.is_alert ? "ALERT" : "REPORT",
                     statistic.with_mask, statistic.without_mask, statistic.total);
}

std::string open_json(const Device& device) {
  return fmt::format(R"({{"id":{},"description":{},"file_server_address":{})", json_string(device.id),
                     json_or_null(device.description), json_or_null(device.file_server_address));
}

http::Response list_statistics(Listing listing, Store& store, Store& later) {
  const auto pages = std::make_shared<Pages>(std::move(listing), store, later);
  return pages->is_complete() ? http::Response{pages->first()} : http::Response{.source = pages};
}

}  // namespace lobula::hub
