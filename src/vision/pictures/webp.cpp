#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include <memory>

#include "base/fail.h"
#include "vision/pictures/codecs.h"
#include "vision/pictures/orientation.h"

namespace lobula {
namespace {

constexpr float kQuality = 90;

[[noreturn]] void fail_to_decode() { fail<InputError>("the WebP is cut off or damaged; copy or save it again"); }

int orientation_of(Bytes bytes) {
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data), WebPDemuxDelete);
  WebPChunkIterator exif{};
  const std::unique_ptr<WebPChunkIterator, decltype(&WebPDemuxReleaseChunkIterator)> owner(
      &exif, WebPDemuxReleaseChunkIterator);
  if (!file || WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif) == 0) return 1;
  return exif_orientation({exif.chunk.bytes, exif.chunk.size});
}

WebPBitstreamFeatures features_of(Bytes bytes) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(bytes.data(), bytes.size(), &features) != VP8_STATUS_OK) fail_to_decode();
  if (features.has_animation != 0) fail<InputError>("the WebP is an animation; save its frames as still pictures");
  return features;
}

}  // namespace

Size measure_webp(Bytes bytes) {
  const WebPBitstreamFeatures features = features_of(bytes);
  return upright_size(features.width, features.height, orientation_of(bytes));
}

Picture decode_webp(Bytes bytes) {
  const WebPBitstreamFeatures features = features_of(bytes);
  Picture picture(features.width, features.height);
  if (WebPDecodeRGBInto(bytes.data(), bytes.size(), picture.row(0), picture.pitch() * picture.height(),
                        static_cast<int>(picture.pitch())) == nullptr)
    fail_to_decode();
  return make_upright(std::move(picture), orientation_of(bytes));
}

std::string encode_webp(const PictureView& picture) {
  std::uint8_t* buffer = nullptr;
  const std::size_t size =
      WebPEncodeRGB(picture.pixels, picture.width, picture.height, static_cast<int>(picture.pitch), kQuality, &buffer);
  const std::unique_ptr<void, decltype(&WebPFree)> owner(buffer, WebPFree);
  if (size == 0)
    fail<InputError>("{}x{} pixels cannot be saved as WebP, whose sides end at {}; save it as PNG", picture.width,
                     picture.height, WEBP_MAX_DIMENSION);
  return {reinterpret_cast<const char*>(buffer), size};
}

}  // namespace lobula
