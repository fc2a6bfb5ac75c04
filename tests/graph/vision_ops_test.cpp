#include <cstring>

#include "graph/ops/detection.h"
#include "graph/ops/letterbox.h"
#include "lobula/options.h"
#include "support/files.h"

namespace lobula::test {
namespace {

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

std::vector<float> letterbox(const ops::Letterbox& op, ops::Frame frame, const std::vector<std::uint8_t>& pixels) {
  frame.pixels = reinterpret_cast<std::uint64_t>(pixels.data());
  frame.pitch = 3 * frame.width;
  Tensor table(DataType::UInt8, {1, sizeof frame});
  std::memcpy(table.bytes().data(), &frame, sizeof frame);
  return floats(Op(op).evaluate({&table, 1}).at(0));
}

TEST(Letterbox, ResizesAsOpenCvDoes) {
  struct Case {
    Size from;
    Size to;
    std::int64_t sum;  ///< Of cv2.resize()'s bytes in planar order, each times its place counted from 1.
  };
  const std::vector<Case> cases{
      {{5, 3}, {13, 11}, 10798649},  {{64, 48}, {32, 24}, 319141086}, {{101, 57}, {40, 23}, 459420389},
      {{1, 1}, {4, 3}, 24204},       {{7, 300}, {2, 64}, 8939241},    {{33, 17}, {33, 17}, 169946972},
      {{20, 31}, {47, 9}, 96816324},
  };
  for (const auto& [from, to, expected] : cases) {
    std::vector<std::uint8_t> pixels(3UL * from.width * from.height);
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = (7 * i * i + 13 * i) % 251;
    const ops::Frame frame{
        .width = from.width, .height = from.height, .resized_width = to.width, .resized_height = to.height};
    std::int64_t sum = 0;
    std::int64_t place = 0;
    for (const float byte : letterbox({to.width, to.height}, frame, pixels)) sum += ++place * static_cast<int>(byte);
    EXPECT_EQ(sum, expected) << to_string(from) << " to " << to_string(to);
  }
}

TEST(Letterbox, PadsReordersAndScales) {
  const ops::Letterbox op{.width = 2, .height = 1, .bgr = true, .fill = 100, .mean = {1, 2, 3}, .scale = {1, 2, -1}};
  ops::Frame frame{.width = 1, .height = 1, .left = 1, .resized_width = 1, .resized_height = 1};
  EXPECT_EQ(letterbox(op, frame, {10, 20, 30}), (std::vector<float>{99, 29, 196, 36, -97, -7}));
  EXPECT_EQ(letterbox(op, {}, {}), (std::vector<float>{99, 99, 196, 196, -97, -97}));
  frame.left = 2;
  expect_error<InputError>([&] { letterbox(op, frame, {10, 20, 30}); }, {"within", "2x1"});
}

TEST(DecodeBoxes, TakesTheFirstOfTheBestClasses) {
  const std::array inputs{Tensor::from<float>({1, 1, 4}, {10, 20, 4, 6}),
                          Tensor::from<float>({1, 1, 3}, {0, 0.5F, 0.5F})};
  EXPECT_EQ(floats(Op(ops::DecodeBoxes{}).evaluate(inputs).at(0)), (std::vector<float>{8, 17, 12, 23, 0.5F, 1}));
  EXPECT_EQ(floats(Op(ops::DecodeBoxes{false}).evaluate(inputs).at(0)), (std::vector<float>{10, 20, 4, 6, 0.5F, 1}));
}

TEST(Nms, IsGreedyWithinAClassAndHasThresholdsForEachPicture) {
  // Candidate 1 overlaps 0 and 2 by an IoU of 0.5 each; 3 is 0 again, in another class.
  const std::vector<float> picture{0, 0, 3, 1, 0.9F, 0, 1, 0, 4, 1, 0.8F, 0, 2, 0, 5, 1, 0.7F, 0, 0, 0, 3, 1, 0.7F, 1};
  std::vector<float> rows;
  for (int i = 0; i < 3; ++i) rows.insert(rows.end(), picture.begin(), picture.end());
  const std::array inputs{Tensor::from<float>({3, 4, 6}, rows),
                          Tensor::from<float>({3, 2}, {0, 0.4F, 0, 0.5F, 0.8F, 1})};
  const std::vector<Tensor> outputs = Op(ops::Nms{3}).evaluate(inputs);

  std::vector<float> candidates;
  for (std::size_t at = 6; at < outputs[0].size(); at += 7) candidates.push_back(outputs[0].values<float>()[at]);
  EXPECT_EQ(candidates, (std::vector<float>{0, 2, 3, 0, 1, 2, 0, 0, 0}));
  EXPECT_TRUE(std::ranges::equal(outputs[1].values<std::int32_t>(), std::array{3, 4, 1}));
}

}  // namespace
}  // namespace lobula::test
