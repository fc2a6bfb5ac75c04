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

/// One vector of channels for `count` pixels. The weights and the window's last columns stay in registers.
template <int Stride, Ending End>
HWY_NOINLINE void depthwise_run(const DepthwiseRow& row, Index first, Index count, Index channel, const float* packed,
                                float* result, Index result_step) {
  struct Column {
    Vector top;
    Vector middle;
    Vector bottom;
  };
  const Index width = row.input_width;
  const Index next_row = row.next_row;
  const float* rows[3];
  Index steps[3];
  LOBULA_UNROLL for (int y = 0; y < 3; ++y) {
    rows[y] = row.rows[y] != nullptr ? row.rows[y] + channel : kZeros.data();
    steps[y] = row.rows[y] != nullptr ? row.pixel_step : 0;
  }
  const auto read = [&](Index x) HWY_ATTR {
    if (HWY_UNLIKELY(x < 0 || x >= width)) return Column{splat(0), splat(0), splat(0)};
    LOBULA_UNROLL for (int y = 3 - Stride; y < 3; ++y) prefetch(rows[y] + x * steps[y], next_row);
    return Column{load(rows[0] + x * steps[0]), load(rows[1] + x * steps[1]), load(rows[2] + x * steps[2])};
  };
  const auto taps = [&](Index x) HWY_ATTR {
    return Column{load(packed + (1 + x) * kLanes), load(packed + (4 + x) * kLanes), load(packed + (7 + x) * kLanes)};
  };
  const auto add = [](const Column& pixels, const Column& weights, Vector sum) HWY_ATTR {
    sum = hn::MulAdd(pixels.top, weights.top, sum);
    return hn::MulAdd(pixels.bottom, weights.bottom, hn::MulAdd(pixels.middle, weights.middle, sum));
  };
  const Vector bias = load(packed);
  const Column left = taps(0);
  const Column centre = taps(1);
  const Column right = taps(2);

  Index x = first * Stride - row.pad_before;
  Vector sum = add(read(x++), left, bias);
  Vector next = bias;
  if constexpr (Stride == 1) {
    const Column pixels = read(x++);
    sum = add(pixels, centre, sum);
    next = add(pixels, left, bias);
  }
  for (Index i = 0; i < count; ++i, result += result_step) {
    if constexpr (Stride == 2) sum = add(read(x++), centre, sum);
    const Column pixels = read(x++);
    sum = add(pixels, right, sum);
    store(End == Ending::Relu ? relu(sum) : sum, result);
    if constexpr (Stride == 1) sum = add(pixels, centre, next);
    (Stride == 1 ? next : sum) = add(pixels, left, bias);
  }
}

void depthwise_row(const DepthwiseRow& row, const ChannelWindow& window, const Sink& sink, const Place& place) {
  constexpr Index kRunPixels = 32;
  constexpr Index kVectorsOfWeights = 10;  // The bias and nine taps.
  const auto plain = row.stride == 1 ? depthwise_run<1, Ending::Nothing> : depthwise_run<2, Ending::Nothing>;
  const auto rectified = row.stride == 1 ? depthwise_run<1, Ending::Relu> : depthwise_run<2, Ending::Relu>;
  HWY_ALIGN float sums[kRunPixels * kPanelFloats];
  for (Index first = 0; first < row.output_width; first += kRunPixels) {
    const Index count = std::min(kRunPixels, row.output_width - first);
    for (Index channel = 0; channel < window.channels; channel += kPanelFloats) {
      const Place here{place.picture, place.y, first, channel};
      const Index channels = std::min(kPanelFloats, window.channels - channel);
      const Ending ending = ending_of(sink, channels);
      const bool straight_to_output = ending != Ending::TooMuch;
      const auto run = ending == Ending::Relu ? rectified : plain;
      float* result = straight_to_output ? sink.output.at(here) : sums;
      for (Index c = 0; c < channels; c += kLanes)
        run(row, first, count, channel + c, window.weights + (channel + c) * kVectorsOfWeights, result + c,
            straight_to_output ? sink.output.pixel_step : kPanelFloats);
      if (!straight_to_output) finish({sums, 0, 1, count, channels}, sink, here);
    }
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
