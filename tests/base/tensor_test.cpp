#include "lobula/tensor.h"

#include <cmath>

#include "base/strides.h"
#include "support/files.h"

namespace lobula {
namespace {

TEST(Half, EveryNumberSurvivesARoundTrip) {
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    Half half;
    half.bits = bits;
    const auto value = static_cast<float>(half);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(static_cast<float>(Half(value))) : Half(value).bits == bits) << bits;
  }
}

TEST(Half, RoundsTiesToEvenAndOverflowsToInfinity) {
  EXPECT_EQ(static_cast<float>(Half(2049)), 2048);
  EXPECT_EQ(static_cast<float>(Half(2051)), 2052);
  EXPECT_EQ(static_cast<float>(Half(65519)), 65504);
  EXPECT_EQ(static_cast<float>(Half(-65520)), -INFINITY);
  EXPECT_EQ(Half(0x1p-25F).bits, 0);
  EXPECT_EQ(Half(0x3p-25F).bits, 2);
}

TEST(Tensor, CastsTruncateAndSaturate) {
  const Tensor bytes = Tensor::from<float>({4}, {-1.9F, 300, -300, NAN}).cast(DataType::Int8);
  EXPECT_TRUE(std::ranges::equal(bytes.values<std::int8_t>(), std::vector{-1, 127, -128, 0}));
}

TEST(Tensor, AnyByteButZeroIsTrue) {
  Tensor flags(DataType::Bool, {3});
  std::ranges::copy(std::vector{std::byte{2}, std::byte{0}, std::byte{255}}, flags.bytes().begin());
  const Tensor numbers = flags.cast(DataType::Int32);
  EXPECT_TRUE(std::ranges::equal(numbers.values<std::int32_t>(), std::vector{1, 0, 1}));
}

TEST(Tensor, RefusesAShapePastTheLimit) {
  test::expect_error([] { Tensor(DataType::Float32, {1 << 30, 1 << 30, 1 << 30}); }, {"limit"});
}

TEST(Strides, SimplifyJoinsOnlyAxesThatEveryArrayWalksAsOne) {
  const Loops loops = simplify({{2, 5, 1, 3, 4}, {{60, 1, 7, 20, 5}, {60, 12, 0, 4, 1}}});
  EXPECT_EQ(loops.shape, (Shape{2, 12, 5}));
  EXPECT_EQ(loops.strides, (std::vector<Strides>{{60, 5, 1}, {60, 1, 12}}));
}

}  // namespace
}  // namespace lobula
