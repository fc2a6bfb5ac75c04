#include "lobula/results.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

namespace lobula {
namespace {

constexpr int kBlock = 32;  // Pixels of a mask that are taken together, in vector registers.

/// Five bits to a character, the lowest first, with a sixth that says that more follow. The last bit is the sign.
void append_count(std::string& text, std::int64_t count) {
  for (bool more = true; more;) {
    const std::int64_t bits = count & 31;
    count >>= 5;
    more = count != (bits >= 16 ? -1 : 0);
    text += static_cast<char>('0' + bits + (more ? 32 : 0));
  }
}

/// Where the mask starts or stops within a column, in order, with pixels numbered down each column in turn.
std::vector<std::int64_t> edges_of(const Mask& mask, int picture_width, int picture_height) {
  const int left = std::max(mask.left, 0);
  const int top = std::max(mask.top, 0);
  const int width = std::min(mask.left + mask.width, picture_width) - left;
  const int bottom = std::min(mask.top + mask.height, picture_height);
  if (width <= 0 || bottom <= top) return {};
  const std::vector<std::uint8_t> blank(width);
  const auto row = [&](int y) {
    if (y < top || y == bottom) return blank.data();
    const std::size_t first = static_cast<std::size_t>(y - mask.top) * mask.width + (left - mask.left);
    return &mask.pixels.at(first + width - 1) - (width - 1);
  };

  // Rows are read as they lie in memory, and most of one equals the row above.
  std::vector<std::int64_t> edges;
  for (int y = top; y <= bottom; ++y) {
    const std::uint8_t* above = row(y - 1);
    const std::uint8_t* here = row(y);
    for (int start = 0; start < width; start += kBlock) {
      if (start + kBlock <= width && std::memcmp(above + start, here + start, kBlock) == 0) continue;
      for (int x = start; x < std::min(start + kBlock, width); ++x)
        if ((above[x] != 0) != (here[x] != 0)) edges.push_back(std::int64_t{left + x} * picture_height + y);
    }
  }
  std::ranges::sort(edges);
  return edges;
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

std::int64_t Mask::area() const {
  std::int64_t area = 0;
  std::span<const std::uint8_t> rest = pixels;
  for (; rest.size() >= kBlock; rest = rest.subspan(kBlock)) {
    std::uint8_t in_block = 0;
    for (int i = 0; i < kBlock; ++i) in_block += rest[i] != 0 ? 1 : 0;
    area += in_block;
  }
  return area + std::ssize(rest) - std::ranges::count(rest, 0);
}

std::string Mask::coco_rle(int picture_width, int picture_height) const {
  // Runs go down the columns, and the first is off the object. These are the places where one ends.
  std::vector<std::int64_t> ends{0};
  for (const std::int64_t edge : edges_of(*this, picture_width, picture_height)) {
    const bool goes_on_in_next_column = ends.size() > 1 && ends.back() == edge;
    goes_on_in_next_column ? ends.pop_back() : ends.push_back(edge);
  }
  if (const auto all = std::int64_t{picture_width} * picture_height; ends.back() != all) ends.push_back(all);

  std::string text;
  const auto run = [&](std::size_t i) { return ends[i + 1] - ends[i]; };
  for (std::size_t i = 0; i + 1 < ends.size(); ++i) append_count(text, i > 2 ? run(i) - run(i - 2) : run(i));
  return text;
}

}  // namespace lobula
