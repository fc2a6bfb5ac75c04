// Masks: their encoding, and the kernels that make them.
#include "graph/ops/masks.h"

#include <array>

#include "engine/eval/pixel_set.h"
#include "graph/ops/conv.h"
#include "lobula/results.h"
#include "support/backends.h"

namespace lobula::test {
namespace {

TEST(Masks, EncodeAsCocoDoes) {
  // The counts are pycocotools'.
  EXPECT_EQ((Mask{1, 1, 2, 2, {1, 0, 1, 1}}.coco_rle(4, 3)), "422O1");
  EXPECT_EQ((Mask{0, 0, 1, 1, {1}}.coco_rle(40, 30)), "01_U1");
  EXPECT_EQ((Mask{0, 0, 2, 3, {1, 1, 1, 1, 1, 1}}.coco_rle(2, 3)), "06");
  EXPECT_EQ(Mask{}.coco_rle(40, 30), "`U1");
}

TEST(Masks, EncodeEachPixelWhereverTheyLie) {
  constexpr Size kPicture{70, 5};
  std::mt19937 random(1);
  const auto between = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  for (int round = 0; round < 500; ++round) {
    Mask mask{between(-20, 60), between(-3, 4), between(0, 100), between(0, 9)};
    const int percent = std::array{1, 50, 99, 100}[round % 4];
    for (int i = 0; i < mask.width * mask.height; ++i)
      mask.pixels.push_back(between(1, 100) <= percent ? std::array{1, 255}[i % 97 / 96] : 0);
    EXPECT_EQ(mask.area(), std::ssize(mask.pixels) - std::ranges::count(mask.pixels, 0));

    std::vector<std::int64_t> runs{0};
    for (int at = 0; at < kPicture.width * kPicture.height; ++at) {
      if (mask.contains(at / kPicture.height, at % kPicture.height) != (runs.size() % 2 == 0)) runs.push_back(0);
      ++runs.back();
    }
    const auto expected = eval::PixelSet::from_runs(runs, kPicture);
    const auto encoded = eval::PixelSet::from_text(mask.coco_rle(kPicture.width, kPicture.height), kPicture);
    EXPECT_EQ(encoded.area(), expected.area()) << round;
    EXPECT_EQ(encoded.shared_with(expected), expected.area()) << round;
  }
}

class MaskKernels : public GraphTest {
 protected:
  /// Some boxes are empty, and some reach past the picture.
  Value* kept(std::int64_t objects, int candidates) {
    Tensor rows(DataType::Float32, {2, objects, 7});
    std::uniform_real_distribution<float> place(-10, 70);
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows.values<float>()[i] = i % 7 == 6 ? static_cast<float>(random() % candidates) : place(random);
    return input(rows);
  }

  /// A picture that is enlarged, and one that is shrunk.
  Value* frames(int page) {
    const std::array<ops::MaskFrame, 2> table{
        {{{25, 8, 48, 1.92F}, {25, 0, 48, 1.92F}, page}, {{211, 0, 64, 0.3033F}, {99, 9, 30, 0.3033F}, page}}};
    Tensor tensor(DataType::Int32, {2, ops::Masks::kFrameWords});
    std::ranges::copy(std::as_bytes(std::span(table)), tensor.bytes().begin());
    return input(tensor);
  }
};
LOBULA_ON_EVERY_BACKEND(MaskKernels);

TEST_P(MaskKernels, FromCoefficientsOnAnyPage) {
  Tensor identity(DataType::Float32, {16, 16, 1, 1});
  for (std::size_t i = 0; i < 16; ++i) identity.values<float>()[17 * i] = 1;
  Value* packed = graph.add(ops::Conv{}, {input({2, 16, 12, 16}), graph.add_constant(identity),
                                          graph.add_constant(Tensor(DataType::Float32, {16}))});
  expect_matches_reference(
      {graph.add(ops::Masks{64, 48, 1000}, {kept(300, 9), frames(1), packed, input({2, 9, 16})}),
       graph.add(ops::Masks{64, 48, 3000}, {kept(13, 9), frames(0), input({2, 5, 7, 9}), input({2, 9, 5})})});
}

TEST_P(MaskKernels, FromEachObjectsOwnPlane) {
  Tensor bytes(DataType::UInt8, {2, 5, 48, 64});
  for (std::uint8_t& byte : bytes.values<std::uint8_t>()) byte = random() % 8 == 0 ? 255 : 0;
  expect_matches_reference({graph.add(ops::Masks{64, 48, 3000}, {kept(13, 5), frames(0), input(bytes)})});
}

}  // namespace
}  // namespace lobula::test
