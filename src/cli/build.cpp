#include <fmt/format.h>

#include "commands.h"
#include "console.h"
#include "json.h"

namespace lobula::cli {
namespace {

void print_precisions(const PrecisionReport& report) {
  if (!report.scales.empty()) {
    const std::string share =
        report.int8_share ? fmt::format(", {:.1f}% of the multiply-adds", 100 * *report.int8_share) : "";
    print_field("int8", fmt::format("{}{}", count_of(report.int8_layers, "layer"), share));
    print_field("scales", report.scales);
    if (!report.loss) print_field("loss", "not measured; --calibrate with a folder of pictures measures it");
  }
  if (report.loss) {
    const std::string objects =
        fmt::format("; {} of {} missed", report.objects_lost, count_of(report.objects, "object"));
    print_field("loss", fmt::format("{:.4f} against fp32 on {}{}", *report.loss, count_of(report.samples, "sample"),
                                    report.objects > 0 ? objects : ""));
  }
  for (const std::string& layer : report.kept) print_field("kept", layer + ", too sensitive for int8");
  for (const std::string& layer : report.fp32) print_field("fp32", layer + ", which would overflow fp16");
}

}  // namespace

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
  print_precisions(report.precisions);
  for (const BuildReport::Kernels& kernels : report.kernels)
    print_field("kernels", fmt::format("{} for {}, {}", kernels.count, kernels.target, megabytes(kernels.bytes)));
  for (const BuildReport::Tuning& tuning : report.tuning)
    print_field("tuning", fmt::format("{} on {}", count_of(tuning.steps, "step"), tuning.gpu));
  return kSuccess;
}

}  // namespace lobula::cli
