#include <nlohmann/json.hpp>

#include "lobula/benchmark.h"

namespace lobula {

std::string chrome_trace(const Benchmark& benchmark) {
  using Json = nlohmann::json;
  constexpr double kMicroseconds = 1000;
  Json events = Json::array();
  for (const Benchmark::Step& step : benchmark.steps)
    events.push_back({{"name", step.name},
                      {"cat", step.kernel.substr(0, step.kernel.find(' '))},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", step.start_ms * kMicroseconds},
                      {"dur", step.ms * kMicroseconds},
                      {"args",
                       {{"kernel", step.kernel},
                        {"operations", step.operations},
                        {"bytes", step.bytes},
                        {"roofline", step.roofline}}}});
  const Json trace{
      {"traceEvents", events},
      {"otherData", {{"includes", "each step timed on its own, and laid end to end"}, {"batch", benchmark.batch}}}};
  return trace.dump(-1, ' ', false, Json::error_handler_t::replace);  // A node's name need not be UTF-8.
}

}  // namespace lobula
