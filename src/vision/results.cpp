#include "lobula/results.h"

#include <algorithm>
#include <cmath>

namespace lobula {
namespace {

/// Five bits to a character, the lowest first, with a sixth that says that more follow. The last bit is the sign.
void append_count(std::string& text, std::int64_t count) {
  for (bool more = true; more;) {
    const std::int64_t bits = count & 31;
    count >>= 5;
    more = count != (bits >= 16 ? -1 : 0);
    text += static_cast<char>('0' + bits + (more ? 32 : 0));
  }
}

}  // namespace

std::array<std::array<float, 2>, 4> OrientedBox::corners() const {
  const auto corner = [&](float along, float across) {
    return std::array{x + along * width * std::cos(angle) - across * height * std::sin(angle),
                      y + along * width * std::sin(angle) + across * height * std::cos(angle)};
  };
  return {corner(-0.5F, -0.5F), corner(0.5F, -0.5F), corner(0.5F, 0.5F), corner(-0.5F, 0.5F)};
}

bool Mask::contains(int x, int y) const {
  return x >= left && x - left < width && y >= top && y - top < height &&
         pixels.at(static_cast<std::size_t>(y - top) * width + (x - left)) != 0;
}

std::int64_t Mask::area() const { return std::ssize(pixels) - std::ranges::count(pixels, 0); }

std::string Mask::coco_rle(int picture_width, int picture_height) const {
  // Runs go down the columns, and the first is off the object. These are the places where one ends.
  std::vector<std::int64_t> ends{0};
  for (int x = std::max(left, 0); x < std::min(left + width, picture_width); ++x) {
    for (int y = std::max(top, 0); y < std::min(top + height, picture_height); ++y) {
      if (!contains(x, y)) continue;
      const std::int64_t at = std::int64_t{x} * picture_height + y;
      if (ends.size() == 1 || ends.back() != at) ends.insert(ends.end(), 2, at);
      ++ends.back();
    }
  }
  if (const auto all = std::int64_t{picture_width} * picture_height; ends.back() != all) ends.push_back(all);

  std::string text;
  const auto run = [&](std::size_t i) { return ends[i + 1] - ends[i]; };
  for (std::size_t i = 0; i + 1 < ends.size(); ++i) append_count(text, i > 2 ? run(i) - run(i - 2) : run(i));
  return text;
}

}  // namespace lobula
