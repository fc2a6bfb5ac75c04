// Masks: their encoding, and the kernels that make them.
#include "graph/ops/masks.h"

#include <array>

#include "graph/ops/conv.h"
#include "lobula/results.h"
#include "support/backends.h"

namespace lobula::test {
namespace {

TEST(Masks, EncodeAsCocoDoes) {
  // The counts are pycocotools'.
  EXPECT_EQ((Mask{1, 1, 2, 2, {1, 0, 1, 1}}.coco_rle(4, 3)), "422O1");
  EXPECT_EQ((Mask{0, 0, 1, 1, {1}}.coco_rle(40, 30)), "01_U1");
  EXPECT_EQ(Mask{}.coco_rle(40, 30), "`U1");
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
