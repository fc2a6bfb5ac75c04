#pragma once

#include "serve/service.h"

namespace lobula::serve {

/// Prometheus's text, under Triton's names. It is for one thread.
class Metrics {
 public:
  explicit Metrics(const Service& service);
  ~Metrics();

  std::string text();

 private:
  class Nvml;
  struct CpuTicks {
    std::uint64_t busy = 0;
    std::uint64_t all = 0;
  };

  static CpuTicks read_ticks();
  void write_cpu(std::string& text);

  const Service& service_;
  std::unique_ptr<Nvml> nvml_;
  CpuTicks ticks_;  ///< At the last scrape.
};

}  // namespace lobula::serve
