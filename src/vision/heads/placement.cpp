#include "vision/heads/placement.h"

#include <cmath>

#include "base/arithmetic.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

using Resize = Preprocessing::Resize;

Span scaled(int start, int length, double ratio, int room, const Preprocessing& pre) {
  // Halves round to even, as in Python, where the models were trained.
  const double resized = pre.rounds_down ? std::floor(length * ratio) : std::nearbyint(length * ratio);
  return {.start = start, .length = length, .resized = std::clamp(static_cast<int>(resized), 1, room), .ratio = ratio};
}

/// The middle part that fills the room at about this ratio.
Span cropped(int start, int length, double ratio, int room) {
  const int part = std::clamp(static_cast<int>(std::lrint(room / ratio)), 1, length);
  return {.start = start + (length - part) / 2, .length = part, .resized = room, .ratio = 1.0 * room / part};
}

}  // namespace

Placement place(const Region& region, const Description& description) {
  const HeadInfo& head = description.head.value();
  const Preprocessing& pre = head.preprocessing;
  const Size size = head.size_follows_picture ? find_head(head.name)->size_for({region.width, region.height})
                                              : description.size.value();

  const double across = static_cast<double>(size.width) / region.width;
  const double down = static_cast<double>(size.height) / region.height;
  if (pre.resize == Resize::Crop) {
    const double ratio = std::max(across, down) / pre.crop_fraction;
    return {size, cropped(region.left, region.width, ratio, size.width),
            cropped(region.top, region.height, ratio, size.height)};
  }
  if (pre.resize == Resize::Stretch)
    return {
        size, {region.left, region.width, 0, size.width, across}, {region.top, region.height, 0, size.height, down}};

  const double ratio = pre.resize == Resize::Shrink ? std::min({across, down, 1.0}) : std::min(across, down);
  Placement placement{size, scaled(region.left, region.width, ratio, size.width, pre),
                      scaled(region.top, region.height, ratio, size.height, pre)};
  const auto pad = [&](Span& span, int& room) {
    if (pre.padding == Padding::Minimal) room = std::min<int>(room, round_up(span.resized, head.stride));
    if (pre.centred) span.offset = (room - span.resized) / 2;
  };
  pad(placement.across, placement.input.width);
  pad(placement.down, placement.input.height);
  return placement;
}

}  // namespace lobula
