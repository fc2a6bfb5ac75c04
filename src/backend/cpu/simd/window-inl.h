// Depthwise convolution and pooling, with channels across the lanes. Part of routines.cpp.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

constexpr int kWindowPixels = 8;

/// One vector of channels, starting at `channel`, for kWindowPixels pixels.
template <ChannelWindow::Kind Kind>
HWY_INLINE void slide_tile(const float* const* pixels, std::span<const Index> taps, Index channel,
                           const ChannelWindow& window, const float* scales, float* result) {
  using enum ChannelWindow::Kind;
  const float* weights = Kind == Weighted ? window.weights + channel * (std::ssize(taps) + 1) : nullptr;
  Vector sums[kWindowPixels];
  LOBULA_UNROLL for (Vector& sum : sums) sum = Kind == Weighted ? load(weights) : splat(Kind == Max ? -kInfinity : 0);
  for (const Index tap : taps) {
    if constexpr (Kind == Weighted) weights += kLanes;
    LOBULA_UNROLL for (int p = 0; p < kWindowPixels; ++p) {
      const Vector x = load(pixels[p] + (tap + channel));
      if constexpr (Kind == Weighted) sums[p] = hn::MulAdd(x, load(weights), sums[p]);
      if constexpr (Kind == Max) sums[p] = hn::Max(x, sums[p]);
      if constexpr (Kind == Mean) sums[p] = x + sums[p];
    }
  }
  LOBULA_UNROLL for (int p = 0; p < kWindowPixels; ++p)
      store(Kind == Mean ? sums[p] * splat(scales[p]) : sums[p], result + p * kPanelFloats);
}

template <ChannelWindow::Kind Kind>
void slide_pixels(const Patches& patches, const ChannelWindow& window, const Sink& sink, const Place& place) {
  HWY_ALIGN float sums[kWindowPixels * kPanelFloats];
  const float* pixels[kWindowPixels];
  PatchWalk walk(patches);
  for (Index first = 0; first < patches.count; first += kWindowPixels) {
    const Index count = std::min<Index>(kWindowPixels, patches.count - first);
    for (Index p = 0; p < kWindowPixels; ++p) pixels[p] = p < count ? walk.next() : pixels[0];
    const float* scales = Kind == ChannelWindow::Kind::Mean ? window.scales + first : nullptr;
    for (Index channel = 0; channel < window.channels; channel += kPanelFloats) {
      const Index channels = std::min(kPanelFloats, window.channels - channel);
      for (Index c = 0; c < channels; c += kLanes)
        slide_tile<Kind>(pixels, patches.runs, channel + c, window, scales, sums + c);
      finish({sums, 0, 1, count, channels}, sink, {place.picture, place.y, place.x + first, channel});
    }
  }
}

void slide(const Patches& patches, const ChannelWindow& window, const Sink& sink, const Place& place) {
  using enum ChannelWindow::Kind;
  switch (window.kind) {
    case Weighted: return slide_pixels<Weighted>(patches, window, sink, place);
    case Max: return slide_pixels<Max>(patches, window, sink, place);
    case Mean: return slide_pixels<Mean>(patches, window, sink, place);
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
