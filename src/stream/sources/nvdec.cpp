#include "stream/sources/nvdec.h"

#include <dlfcn.h>
#include <fmt/core.h>

// clang-format off: the second needs the first.
#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>
// clang-format on

#include <cstring>
#include <exception>
#include <utility>

#include "lobula/memory.h"
#include "stream/sources/pool.h"

namespace lobula::stream {
namespace {

constexpr int kNanosecondsInTick = 100;  // Of the parser's clock.
constexpr unsigned kFramesAhead = 2;

/// A function of the driver, whose failure is thrown.
template <class Signature>
class Call {
 public:
  Call(const char* library, const char* name) : name_(name) {
    void* loaded = dlopen(library, RTLD_NOW);
    if (loaded == nullptr) throw DeviceError(fmt::format("the driver's {} was not found", library));
    unchecked = reinterpret_cast<Signature*>(dlsym(loaded, name));
    if (unchecked == nullptr) throw DeviceError(fmt::format("{} is too old, and has no {}", library, name));
  }

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    if (const CUresult status = unchecked(arguments...); status != CUDA_SUCCESS)
      throw DeviceError(fmt::format("the NVIDIA driver failed in {} (error {})", name_, static_cast<int>(status)));
  }

  Signature* unchecked = nullptr;

 private:
  const char* name_;
};

struct Driver {
  static constexpr const char* kCuda = "libcuda.so.1";
  static constexpr const char* kCuvid = "libnvcuvid.so.1";

  Call<tcuInit> init{kCuda, "cuInit"};
  Call<tcuDeviceGet> device{kCuda, "cuDeviceGet"};
  Call<tcuvidGetDecoderCaps> abilities{kCuvid, "cuvidGetDecoderCaps"};
  Call<tcuvidCreateVideoParser> create_parser{kCuvid, "cuvidCreateVideoParser"};
  Call<tcuvidParseVideoData> parse{kCuvid, "cuvidParseVideoData"};
  Call<tcuvidDestroyVideoParser> destroy_parser{kCuvid, "cuvidDestroyVideoParser"};
  Call<tcuvidCreateDecoder> create_decoder{kCuvid, "cuvidCreateDecoder"};
  Call<tcuvidDecodePicture> decode{kCuvid, "cuvidDecodePicture"};
  Call<tcuvidMapVideoFrame64> map{kCuvid, "cuvidMapVideoFrame64"};
  Call<tcuvidUnmapVideoFrame64> unmap{kCuvid, "cuvidUnmapVideoFrame64"};
  Call<tcuvidDestroyDecoder> destroy_decoder{kCuvid, "cuvidDestroyDecoder"};
  Call<tcuDevicePrimaryCtxRetain> retain_context{kCuda, "cuDevicePrimaryCtxRetain"};
  Call<tcuDevicePrimaryCtxRelease> release_context{kCuda, "cuDevicePrimaryCtxRelease"};
  Call<tcuCtxPushCurrent_v2> push_context{kCuda, "cuCtxPushCurrent_v2"};
  Call<tcuCtxPopCurrent_v2> pop_context{kCuda, "cuCtxPopCurrent_v2"};
  Call<tcuStreamCreate> create_stream{kCuda, "cuStreamCreate"};
  Call<tcuStreamDestroy_v2> destroy_stream{kCuda, "cuStreamDestroy_v2"};
  Call<tcuEventCreate> create_event{kCuda, "cuEventCreate"};
  Call<tcuEventRecord> record{kCuda, "cuEventRecord"};
  Call<tcuEventSynchronize> await_event{kCuda, "cuEventSynchronize"};
  Call<tcuEventDestroy_v2> destroy_event{kCuda, "cuEventDestroy_v2"};
  Call<tcuMemcpyDtoDAsync_v2> copy{kCuda, "cuMemcpyDtoDAsync_v2"};
};

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

using Handle = std::shared_ptr<void>;

template <class Signature, class Pointer>
Handle owned(Pointer pointer, const Call<Signature>& destroy) {
  return {pointer, destroy.unchecked};
}

/// Until the result is destroyed, the GPU's primary context is this thread's.
Handle enter_context(int gpu) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  driver().init(0);
  driver().device(&device, gpu);
  driver().retain_context(&context, device);
  driver().push_context(context);
  return {context, [device](CUcontext left) {
            driver().pop_context.unchecked(&left);
            driver().release_context.unchecked(device);
          }};
}

/// The matrix's codes are those of H.264's table E-5. Where there is none, the size tells, as it does for GStreamer.
YuvColours colours_of(const CUVIDEOFORMAT& format, int height) {
  const int matrix = format.video_signal_description.matrix_coefficients;
  const bool bt601 = matrix == 4 || matrix == 5 || matrix == 6;
  const bool unspecified = matrix == 0 || matrix == 2;
  return yuv_colours(unspecified ? height > 576 : !bt601, format.video_signal_description.video_full_range_flag != 0);
}

void require_ability(const CUVIDEOFORMAT& format) {
  CUVIDDECODECAPS can{format.codec, format.chroma_format, format.bit_depth_luma_minus8};
  driver().abilities(&can);
  if (can.bIsSupported == 0 || format.chroma_format != cudaVideoChromaFormat_420)
    throw NeedsSoftware(fmt::format("NVDEC gives no NV12 for this profile of {} bits", 8 + can.nBitDepthMinus8));
  if (format.coded_width < can.nMinWidth || format.coded_height < can.nMinHeight ||
      format.coded_width > can.nMaxWidth || format.coded_height > can.nMaxHeight ||
      format.coded_width * format.coded_height / 256 > can.nMaxMBCount)
    throw NeedsSoftware(fmt::format("NVDEC takes from {}x{} to {}x{} pixels", can.nMinWidth, can.nMinHeight,
                                    can.nMaxWidth, can.nMaxHeight));
}

}  // namespace

class Nvdec::State {
 public:
  State(int gpu, bool h265, bool live, OnFrame on_frame)
      : gpu_(gpu), on_frame_(std::move(on_frame)), context_(enter_context(gpu)) {
    driver().create_stream(&stream_, CU_STREAM_NON_BLOCKING);
    stream_owner_ = owned(stream_, driver().destroy_stream);
    driver().create_event(&copied_, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);  // Its wait does not spin.
    copied_owner_ = owned(copied_, driver().destroy_event);
    CUVIDPARSERPARAMS parameters{};
    parameters.CodecType = h265 ? cudaVideoCodec_HEVC : cudaVideoCodec_H264;
    parameters.ulMaxNumDecodeSurfaces = 1;  // on_format() gives the real number.
    parameters.ulErrorThreshold = 100;
    parameters.ulMaxDisplayDelay = live ? 0 : kFramesAhead;
    parameters.pUserData = this;
    parameters.pfnSequenceCallback = guarded<&State::on_format>;
    parameters.pfnDecodePicture = guarded<&State::on_picture>;
    parameters.pfnDisplayPicture = guarded<&State::on_display>;
    CUvideoparser parser = nullptr;
    driver().create_parser(&parser, &parameters);
    parser_ = owned(parser, driver().destroy_parser);
  }

  /// The parser's own complaints are of damage, which the next keyframe mends.
  void parse(CUVIDSOURCEDATAPACKET packet) {
    driver().parse.unchecked(parser_.get(), &packet);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// No exception may pass through the parser.
  template <auto kMethod, class Argument>
  static int guarded(void* user, Argument* argument) {
    auto& state = *static_cast<State*>(user);
    try {
      if (!state.failure_) return (state.*kMethod)(*argument);
    } catch (...) {
      state.failure_ = std::current_exception();
    }
    return 0;
  }

  int on_format(const CUVIDEOFORMAT& format) {
    require_ability(format);
    const auto [left, top, right, bottom] = format.display_area;
    CUVIDDECODECREATEINFO wanted;
    std::memset(&wanted, 0, sizeof wanted);  // Its padding too, for the comparison.
    wanted.ulWidth = wanted.ulMaxWidth = format.coded_width;
    wanted.ulHeight = wanted.ulMaxHeight = format.coded_height;
    wanted.ulNumDecodeSurfaces = format.min_num_decode_surfaces + kFramesAhead + 1;
    wanted.CodecType = format.codec;
    wanted.ChromaFormat = format.chroma_format;
    wanted.ulCreationFlags = cudaVideoCreate_PreferCUVID;
    wanted.bitDepthMinus8 = format.bit_depth_luma_minus8;
    wanted.display_area = {static_cast<short>(left), static_cast<short>(top), static_cast<short>(right),
                           static_cast<short>(bottom)};
    wanted.OutputFormat = cudaVideoSurfaceFormat_NV12;
    wanted.DeinterlaceMode =
        format.progressive_sequence != 0 ? cudaVideoDeinterlaceMode_Weave : cudaVideoDeinterlaceMode_Adaptive;
    wanted.ulTargetWidth = right - left;
    wanted.ulTargetHeight = bottom - top;
    wanted.ulNumOutputSurfaces = 1;
    colours_ = colours_of(format, bottom - top);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
    if (!decoder_ || std::memcmp(&wanted, &made_, sizeof wanted) != 0) {
      decoder_.reset();
      std::memcpy(&made_, &wanted, sizeof wanted);
      CUvideodecoder decoder = nullptr;
      driver().create_decoder(&decoder, &wanted);
      decoder_ = owned(decoder, driver().destroy_decoder);
    }
    return static_cast<int>(made_.ulNumDecodeSurfaces);
  }

  int on_picture(CUVIDPICPARAMS& picture) {
    if (decoder_) driver().decode(decoder_.get(), &picture);
    return 1;
  }

  int on_display(const CUVIDPARSERDISPINFO& shown) {
    on_frame_(shown.timestamp * kNanosecondsInTick, [&] { return fetch(shown); });
    return 1;
  }

  /// The copy frees the decoder's one output surface, however long the frame then lives.
  Decoded fetch(const CUVIDPARSERDISPINFO& shown) {
    CUVIDPROCPARAMS processing{};
    processing.progressive_frame = shown.progressive_frame;
    processing.top_field_first = shown.top_field_first;
    processing.unpaired_field = shown.repeat_first_field < 0 ? 1 : 0;
    processing.output_stream = stream_;
    unsigned long long surface = 0;
    unsigned pitch = 0;
    driver().map(decoder_.get(), shown.picture_index, &surface, &pitch, &processing);
    const Handle mapping(nullptr, [&](void* /*nothing*/) { driver().unmap.unchecked(decoder_.get(), surface); });

    const std::size_t bytes = pitch * made_.ulTargetHeight * 3 / 2;  // 4:2:0 crops only to even sizes.
    const auto memory = pool_.take(bytes, [&] { return GpuMemory(gpu_, bytes); });
    driver().copy(reinterpret_cast<CUdeviceptr>(memory->data()), surface, bytes, stream_);
    driver().record(copied_, stream_);
    driver().await_event(copied_);
    return {{.pixels = reinterpret_cast<const std::uint8_t*>(memory->data()),
             .width = static_cast<int>(made_.ulTargetWidth),
             .height = static_cast<int>(made_.ulTargetHeight),
             .pitch = pitch,
             .format = PixelFormat::Nv12,
             .memory = Memory::Gpu,
             .colours = colours_},
            memory};
  }

  int gpu_;
  OnFrame on_frame_;
  Handle context_;
  CUstream stream_ = nullptr;
  Handle stream_owner_;
  CUevent copied_ = nullptr;
  Handle copied_owner_;
  Pool<GpuMemory> pool_;
  CUVIDDECODECREATEINFO made_{};
  YuvColours colours_ = YuvColours::Bt601;
  Handle decoder_;
  Handle parser_;
  std::exception_ptr failure_;
};

std::string nvdec_problem() {
  try {
    driver();
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

Nvdec::Nvdec(int gpu, bool h265, bool live, OnFrame on_frame)
    : state_(std::make_unique<State>(gpu, h265, live, std::move(on_frame))) {}

Nvdec::~Nvdec() = default;

void Nvdec::decode(std::span<const std::uint8_t> bytes, std::optional<std::int64_t> timestamp) {
  const tcu_ulong flags = CUVID_PKT_ENDOFPICTURE | (timestamp ? CUVID_PKT_TIMESTAMP : 0);
  state_->parse(
      {flags, bytes.size(), bytes.data(), (timestamp.value_or(0) + kNanosecondsInTick - 1) / kNanosecondsInTick});
}

void Nvdec::flush() { state_->parse({CUVID_PKT_ENDOFSTREAM}); }

}  // namespace lobula::stream
