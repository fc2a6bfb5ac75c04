#include "lobula/options.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "engine/devices.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

void require_within(std::string_view what, std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  if (value < lowest || value > highest)
    fail<InputError>("{} must be from {} to {}, not {}", what, lowest, highest, value);
}

void require_fraction(std::string_view what, std::optional<float> value) {
  const bool valid = !value || (*value >= 0 && *value <= 1);  // NaN is neither.
  if (!valid) fail<InputError>("{} must be from 0 to 1, not {}", what, *value);
}

}  // namespace

void validate(const ModelOptions& options) {
  const std::string& device = options.device;
  if (device != "auto" && device != "cpu" && device != "reference" && !gpu_index(device))
    fail<InputError>("there is no device '{}'; use auto, cpu, cuda, cuda:N, cuda:N@sm_XY or reference", device);
  if (!options.head.empty() && find_head(options.head) == nullptr) {
    std::string list;
    for (const std::string& head : head_names()) list += (list.empty() ? "" : ", ") + head;
    fail<InputError>("there is no head '{}'; use one of {}", options.head, list);
  }
  require_within("the number of threads", options.threads, 0, limits::kThreads);
  require_within("the batch", options.max_batch, 1, limits::kBatch);
  const Calibration& calibration = options.calibration;
  require_fraction("the loss --max-loss", calibration.max_loss);
  if (calibration.max_loss && calibration.source.empty())
    fail<InputError>("--max-loss needs pictures to measure the loss on; add --calibrate DIR");
  if (!calibration.source.empty() && options.precision == Precision::Fp32)
    fail<InputError>("fp32 has nothing to calibrate; use --precision int8 or fp16, or leave out --calibrate");
  if (options.size) {
    require_within("the network's width", options.size->width, 1, limits::kNetworkSide);
    require_within("the network's height", options.size->height, 1, limits::kNetworkSide);
  }
}

void validate(const RunOptions& options) {
  require_fraction("the threshold conf", options.conf);
  require_fraction("the threshold iou", options.iou);
  require_within("the number of classes to report", options.top, 1, limits::kClasses);
  if (!options.tile) return;
  if (const float overlap = options.tile->overlap; std::isnan(overlap) || overlap < 0 || overlap > 0.9F)
    fail<InputError>("the tiles' overlap must be from 0 to 0.9, not {}", overlap);
  if (const std::optional<Size>& size = options.tile->size) {
    require_within("a tile's width", size->width, 1, limits::kNetworkSide);
    require_within("a tile's height", size->height, 1, limits::kNetworkSide);
  }
}

}  // namespace lobula
