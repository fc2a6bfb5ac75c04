#pragma once

#include <map>
#include <mutex>

#include "stream/controls.h"

namespace lobula::stream {

/// The pipeline's counts, in Prometheus's text format. Any thread may ask for them.
class Metrics {
 public:
  explicit Metrics(Controls& controls);

  std::string text();
  void forget(const std::string& source);

 private:
  struct Seen {
    std::size_t objects = 0;
    double delay = 0;
    std::vector<Region> regions;
    std::map<std::string, std::int64_t> events;
    std::int64_t alerts = 0;
  };

  Controls& controls_;
  std::mutex mutex_;
  std::map<std::string, Seen> sources_;
  std::shared_ptr<void> observing_;
};

}  // namespace lobula::stream
