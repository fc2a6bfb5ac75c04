#include "lobula/draw.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "lobula/error.h"
#include "vision/drawing/text.h"

namespace lobula {
namespace {

int colour_at(const Picture& picture, std::ptrdiff_t x, int y) {
  const std::uint8_t* pixel = picture.row(y) + 3 * x;
  return pixel[0] << 16 | pixel[1] << 8 | pixel[2];
}

/// Lettering shows as many shades between the ink and its background.
bool has_lettering(const Picture& picture, int top, int bottom) {
  std::set<int> colours;
  for (int y = top; y < bottom; ++y)
    for (int x = 0; x < picture.width(); ++x) colours.insert(colour_at(picture, x, y));
  return colours.size() > 20;
}

Picture drawn(std::vector<Detection> detections) {
  return draw(Picture(200, 100, PixelFormat::Grey), {200, 100, std::move(detections)});
}

TEST(Draw, OutlinesTheBoxAndLabelsItAbove) {
  const Picture picture = drawn({{3, "cat", 0.9F, {20, 40, 120, 90}}});
  const int colour = colour_at(picture, 20, 60);
  EXPECT_NE(colour, 0);
  for (const auto& [x, y] : {std::pair{119, 60}, {110, 40}, {70, 89}}) EXPECT_EQ(colour_at(picture, x, y), colour);
  for (const auto& [x, y] : {std::pair{19, 60}, {120, 60}, {70, 90}, {70, 60}}) EXPECT_EQ(colour_at(picture, x, y), 0);
  EXPECT_TRUE(has_lettering(picture, 24, 40));
  EXPECT_FALSE(has_lettering(picture, 40, 100));
}

TEST(Draw, MovesALabelThatWouldBeHidden) {
  EXPECT_TRUE(has_lettering(drawn({{0, "corner", 1, {195, 0, 200, 50}}}), 0, 16));
  const Detection twin{0, "twin", 1, {20, 40, 120, 90}};
  EXPECT_TRUE(has_lettering(drawn({twin, twin}), 40, 56));
}

TEST(Draw, KeepsAnyBoxAndAnyNameInsideThePicture) {
  const std::vector<Detection> wild{{-5, std::string(10'000, 'W'), NAN, {NAN, -1e30F, INFINITY, NAN}},
                                    {1 << 30, "\xff\xfe", 1, {9, 9, -9, -9}}};
  EXPECT_NE(colour_at(draw(Picture(1, 1), {1, 1, wild}), 0, 0), 0);
  EXPECT_TRUE(has_lettering(drawn(wild), 0, 16));
}

TEST(Draw, ShowsMasksTurnedBoxesAndVisibleKeypoints) {
  Detection object{3, "", 1, {0, 0, 200, 100}};
  object.mask = {20, 40, 3, 3, {0, 1, 1, 1, 1, 1, 1, 1, 1}};
  object.xywhr = {100, 60, 40, 20, std::atan2(3.0F, 4.0F)};
  object.keypoints.resize(17, {170, 80, 0.1F});
  object.keypoints[5] = {150, 30, 0.9F};
  object.keypoints[7] = {150, 70, 0.9F};
  object.keypoints[0] = {NAN, 1e30F, 1};
  const Picture picture = drawn({object});
  for (const auto& [x, y] : {std::pair{21, 41}, {116, 72}, {110, 80}, {150, 50}})
    EXPECT_NE(colour_at(picture, x, y), 0);
  for (const auto& [x, y] : {std::pair{20, 40}, {100, 60}, {170, 80}, {160, 75}})
    EXPECT_EQ(colour_at(picture, x, y), 0);
}

TEST(Draw, ShowsClassesAndMaps) {
  const Picture black(200, 100);
  EXPECT_TRUE(has_lettering(draw(black, {.classes = {{1, "cat", 0.5F}, {2, "dog", 0.2F}}}), 16, 32));
  const Picture tinted = draw(Picture(2, 1), {.class_map = {0, 1}});
  EXPECT_NE(colour_at(tinted, 0, 0), colour_at(tinted, 1, 0));
  const Picture cut_out = draw(Picture(2, 1), {.matte = {0, 1}});
  EXPECT_EQ(colour_at(cut_out, 0, 0), 0x00b140);
  EXPECT_EQ(colour_at(cut_out, 1, 0), 0);
  EXPECT_THROW(draw(black, {.matte = {0, 1}}), InputError);
}

TEST(Draw, ReadsNamesAsUtf8) {
  EXPECT_EQ(render_text("été", 32, 500).width(), render_text("ete", 32, 500).width());
  const Picture accented = render_text("é", 32, 500);
  EXPECT_FALSE(std::equal(accented.row(0), accented.row(32), render_text("e", 32, 500).row(0)));
}

}  // namespace
}  // namespace lobula
