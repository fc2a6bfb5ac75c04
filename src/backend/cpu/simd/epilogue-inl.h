// Takes a tile of sums through the epilogue to the output, while it is in the first cache. Part of routines.cpp.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kPanelVectors = kRegisters == 32 ? 4 : 2;
constexpr Index kPanelFloats = kPanelVectors * kLanes;

/// Sums as [row][column][kPanelFloats].
struct Tile {
  float* sums;
  Index row_step;
  Index rows;
  Index columns;
  Index channels;
};

/// What a routine can do to its sums in registers, and then store them straight in the output.
enum class Ending : std::uint8_t { Nothing, Relu, TooMuch };

Ending ending_of(const Sink& sink, Index channels) {
  if (channels % kLanes != 0 || sink.passes.size() > 1) return Ending::TooMuch;
  if (sink.passes.empty()) return Ending::Nothing;
  const Pass& pass = sink.passes[0];
  const bool rectifies =
      pass.activation.function == Function::Relu && pass.before.data == nullptr && pass.after.data == nullptr;
  return rectifies ? Ending::Relu : Ending::TooMuch;
}

/// `activate` takes the values and the number of their first channel.
template <class Activate>
HWY_NOINLINE void run_pass(const Tile& tile, const Pass& pass, const Place& place, const Pictures& to,
                           Activate activate) {
  // In locals, since the compiler must assume that any store of a vector changes the structures.
  const Index columns = tile.columns;
  const Index to_step = to.pixel_step;
  const Index before_step = pass.before.pixel_step;
  const Index after_step = pass.after.pixel_step;
  const bool plain = pass.before.data == nullptr && pass.after.data == nullptr;
  for (Index y = 0; y < tile.rows; ++y) {
    for (Index c = 0; c < tile.channels; c += kLanes) {
      const Place here{place.picture, place.y + y, place.x, place.channel + c};
      const Index count = tile.channels - c;
      const float* sums = tile.sums + y * tile.row_step + c;
      float* result = to.data + y * to.row_step + c;
      if (plain && count >= kLanes) {
        for (Index x = 0; x < columns; ++x)
          store(activate(load(sums + x * kPanelFloats), here.channel), result + x * to_step);
        continue;
      }
      const float* before = pass.before.data != nullptr ? pass.before.at(here) : nullptr;
      const float* after = pass.after.data != nullptr ? pass.after.at(here) : nullptr;
      for (Index x = 0; x < columns; ++x) {
        Vector value = load(sums + x * kPanelFloats);
        if (before != nullptr) value = value + load(before + x * before_step);
        value = activate(value, here.channel);
        if (after != nullptr) value = value + load(after + x * after_step);
        store_first(count, value, result + x * to_step);
      }
    }
  }
}

HWY_INLINE void run_pass(const Tile& tile, const Pass& pass, const Place& place, const Pictures& to) {
  if (const float* slopes = pass.slopes)
    return run_pass(tile, pass, place, to, [=](Vector x, Index c) HWY_ATTR { return leaky(x, load(slopes + c)); });
  with_unary(pass.activation, [&](auto function) HWY_ATTR {
    run_pass(tile, pass, place, to, [=](Vector x, Index /*channel*/) HWY_ATTR { return function(x); });
  });
}

void finish(const Tile& tile, const Sink& sink, const Place& place) {
  static constexpr Pass kCopy;
  const std::span<const Pass> passes = sink.passes.empty() ? std::span(&kCopy, 1) : sink.passes;
  for (const Pass& pass : passes) {
    const Pictures to = &pass == &passes.back()
                            ? Pictures{sink.output.at(place), 0, sink.output.row_step, sink.output.pixel_step}
                            : Pictures{tile.sums, 0, tile.row_step, kPanelFloats};
    run_pass(tile, pass, place, to);
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
