#include "stream/sources/modes.h"

#include <gtest/gtest.h>

namespace lobula::stream {
namespace {

/// Such as "image/jpeg 1280 30".
std::string chosen(const char* offered, std::optional<Size> size, std::optional<double> fps) {
  gst_init(nullptr, nullptr);
  const Owned<GstCaps> mode = choose_mode(Owned<GstCaps>(gst_caps_from_string(offered)).get(), size, fps);
  const GstStructure* fields = gst_caps_get_structure(mode.get(), 0);
  int width = 0;
  gst_structure_get_int(fields, "width", &width);
  return (testing::Message() << gst_structure_get_name(fields) << ' ' << width << ' ' << frame_rate_of(mode.get()))
      .GetString();
}

TEST(StreamModes, ACameraGetsOneThatItOffers) {
  const char* webcam =
      "video/x-raw,format=YUY2,width=640,height=480,framerate={30/1,15/1};"
      "video/x-raw,format=YUY2,width=1280,height=720,framerate=10/1;"
      "image/jpeg,width=1280,height=720,framerate={30/1,15/1};"
      "image/jpeg,width=1920,height=1080,framerate=15/1";
  EXPECT_EQ(chosen(webcam, {}, {}), "image/jpeg 1280 30");
  EXPECT_EQ(chosen(webcam, {}, 25), "image/jpeg 1280 30");
  EXPECT_EQ(chosen(webcam, {}, 10), "video/x-raw 1280 10");
  EXPECT_EQ(chosen(webcam, Size{600, 400}, 60), "video/x-raw 640 30");
  EXPECT_EQ(chosen(webcam, Size{1920, 1080}, {}), "image/jpeg 1920 15");
  EXPECT_EQ(chosen(webcam, Size{1920, 1080}, 30), "image/jpeg 1280 30");
  EXPECT_EQ(chosen("video/x-raw,width=[32,4096],height=[32,4096],framerate=[1/1,90/1]", {}, 25), "video/x-raw 1280 25");
  EXPECT_THROW(chosen("video/x-bayer,width=640,height=480", {}, {}), Error);
}

}  // namespace
}  // namespace lobula::stream
