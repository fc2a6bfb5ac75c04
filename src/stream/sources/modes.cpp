#include "stream/sources/modes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <tuple>

namespace lobula::stream {
namespace {

/// The cheapest to decode come first.
constexpr std::array<std::string_view, 4> kFormats{"video/x-raw", "image/jpeg", "video/x-h264", "video/x-h265"};

}  // namespace

double frame_rate_of(const GstCaps* caps) {
  int frames = 0;
  int seconds = 1;
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &frames, &seconds);
  return static_cast<double>(frames) / seconds;
}

Owned<GstCaps> choose_mode(const GstCaps* offered, std::optional<Size> wanted_size, std::optional<double> wanted_fps) {
  const Size size = wanted_size.value_or(kUsualSize);
  const double fps = wanted_fps.value_or(kUsualRate);
  const Owned<GstCaps> modes(gst_caps_normalize(gst_caps_copy(offered)));  // Each list becomes separate modes.
  Owned<GstCaps> best;
  std::tuple<double, double, double, std::ptrdiff_t> least_cost;
  for (guint i = 0; i < gst_caps_get_size(modes.get()); ++i) {
    Owned<GstCaps> mode(gst_caps_copy_nth(modes.get(), i));
    GstStructure* fields = gst_caps_get_structure(mode.get(), 0);
    const auto format = std::ranges::find(kFormats, gst_structure_get_name(fields));
    const bool in_system_memory =
        gst_caps_features_is_equal(gst_caps_get_features(mode.get(), 0), GST_CAPS_FEATURES_MEMORY_SYSTEM_MEMORY) != 0;
    if (format == kFormats.end() || !in_system_memory) continue;

    gst_structure_fixate_field_nearest_int(fields, "width", size.width);
    gst_structure_fixate_field_nearest_int(fields, "height", size.height);
    if (gst_structure_has_field(fields, "framerate") != 0)
      gst_structure_fixate_field_nearest_fraction(fields, "framerate", static_cast<int>(std::ceil(fps)), 1);
    Size given{1, 1};
    gst_structure_get_int(fields, "width", &given.width);
    gst_structure_get_int(fields, "height", &given.height);
    const double rate = frame_rate_of(mode.get());
    const double misfit =
        std::abs(std::log(1.0 * given.width / size.width)) + std::abs(std::log(1.0 * given.height / size.height));
    // 29.97 passes for 30.
    std::tuple cost{std::max(0.99 * fps - rate, 0.0), misfit, rate, format - kFormats.begin()};
    if (wanted_size && !wanted_fps) std::swap(std::get<0>(cost), std::get<1>(cost));
    if (best && cost >= least_cost) continue;
    best = std::move(mode);
    least_cost = cost;
  }
  if (!best) throw Error("it offers no raw, JPEG, H.264 or H.265 video; `v4l2-ctl --list-formats-ext` shows its modes");
  return best;
}

}  // namespace lobula::stream
