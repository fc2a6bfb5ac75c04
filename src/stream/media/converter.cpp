#include "stream/media/converter.h"

#include <fmt/core.h>

#include "lobula/error.h"

namespace lobula::stream {

GstVideoFrame video_frame_of(const PictureView& picture) {
  const bool nv12 = picture.format == PixelFormat::Nv12;
  const GstVideoFormat packed = picture.format == PixelFormat::Rgb ? GST_VIDEO_FORMAT_RGB : GST_VIDEO_FORMAT_BGRx;
  GstVideoFrame frame{};
  gst_video_info_set_format(&frame.info, nv12 ? GST_VIDEO_FORMAT_NV12 : packed, picture.width, picture.height);
  frame.info.stride[0] = static_cast<int>(picture.pitch);
  frame.data[0] = const_cast<std::uint8_t*>(picture.pixels);
  if (!nv12) return frame;
  frame.info.stride[1] = frame.info.stride[0];
  frame.data[1] = const_cast<std::uint8_t*>(picture.chroma != nullptr ? picture.chroma : picture.row(picture.height));
  const bool full = picture.colours == YuvColours::Bt601Full || picture.colours == YuvColours::Bt709Full;
  const bool hd = picture.colours == YuvColours::Bt709 || picture.colours == YuvColours::Bt709Full;
  frame.info.colorimetry.range = full ? GST_VIDEO_COLOR_RANGE_0_255 : GST_VIDEO_COLOR_RANGE_16_235;
  frame.info.colorimetry.matrix = hd ? GST_VIDEO_COLOR_MATRIX_BT709 : GST_VIDEO_COLOR_MATRIX_BT601;
  return frame;
}

void Converter::convert(const GstVideoFrame& from, GstVideoFrame to, std::optional<Area> area) {
  // A converter takes only frames that agree in these.
  to.info.fps_n = from.info.fps_n;
  to.info.fps_d = from.info.fps_d;
  to.info.interlace_mode = from.info.interlace_mode;
  const Area place = area.value_or(Area{0, 0, to.info.width, to.info.height});
  if (!converter_ || place != area_ || gst_video_info_is_equal(&from.info, &from_) == 0 ||
      gst_video_info_is_equal(&to.info, &to_) == 0) {
    from_ = from.info;
    to_ = to.info;
    area_ = place;
    GstStructure* options = gst_structure_new_empty("options");
    for (const auto& [name, value] : {std::pair{GST_VIDEO_CONVERTER_OPT_DEST_X, place.left},
                                      {GST_VIDEO_CONVERTER_OPT_DEST_Y, place.top},
                                      {GST_VIDEO_CONVERTER_OPT_DEST_WIDTH, place.width},
                                      {GST_VIDEO_CONVERTER_OPT_DEST_HEIGHT, place.height}})
      gst_structure_set(options, name, G_TYPE_INT, value, nullptr);
    gst_structure_set(options, GST_VIDEO_CONVERTER_OPT_FILL_BORDER, G_TYPE_BOOLEAN, FALSE,
                      GST_VIDEO_CONVERTER_OPT_RESAMPLER_METHOD, GST_TYPE_VIDEO_RESAMPLER_METHOD,
                      GST_VIDEO_RESAMPLER_METHOD_LINEAR, GST_VIDEO_CONVERTER_OPT_CHROMA_MODE,
                      GST_TYPE_VIDEO_CHROMA_MODE, GST_VIDEO_CHROMA_MODE_DOWNSAMPLE_ONLY, nullptr);
    converter_.reset(gst_video_converter_new(&from_, &to_, options));
    if (!converter_) throw Error(fmt::format("frames of the format {} cannot be converted", from.info.finfo->name));
  }
  gst_video_converter_frame(converter_.get(), &from, &to);
}

}  // namespace lobula::stream
