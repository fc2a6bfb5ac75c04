#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "json.h"

namespace lobula::cli {

int build(const Request& request) {
  const Stopwatch stopwatch;
  const BuildReport report = lobula::build(request.model, request.out, request.options, request.build);
  const DeviceInfo& device = report.device;
  note(fmt::format("Built on {} in {}{}{}", device.name, duration_text(stopwatch.seconds()),
                   device.reason.empty() ? "" : ", because ", device.reason));
  if (request.options.tune && !device.id.starts_with("cuda")) note("Nothing was tuned: --tune times kernels on a GPU.");
  if (request.json) {
    print(to_json(request.out, report));
    return kSuccess;
  }
  const auto megabytes = [](std::uint64_t bytes) { return fmt::format("{:.2f} MB", static_cast<double>(bytes) / 1e6); };
  print_field("engine", fmt::format("{}, {}", request.out.string(), megabytes(report.bytes)));
  for (const BuildReport::Kernels& kernels : report.kernels)
    print_field("kernels", fmt::format("{} for {}, {}", kernels.count, kernels.target, megabytes(kernels.bytes)));
  for (const BuildReport::Tuning& tuning : report.tuning)
    print_field("tuning", fmt::format("{} on {}", count_of(tuning.steps, "step"), tuning.gpu));
  return kSuccess;
}

}  // namespace lobula::cli
