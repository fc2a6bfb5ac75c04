// Resize and Upsample, which work on one axis after another.
#include <cmath>
#include <numeric>

#include "base/limits.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "simple";  ///< The default, of opsets before 11, is down to enlarge and up to shrink.
  double cubic_a = 0;
  bool exclude_outside = false;
  bool antialias = false;
  float outside_value = 0;
};

struct Stretch {
  double scale() const { return exact / static_cast<double>(from); }

  int axis = 0;
  std::int64_t from = 0;
  std::int64_t to = 0;
  double exact = 0;  ///< `to` before it was rounded.
  /// The region that tf_crop_and_resize reads, as fractions of the axis.
  double start = 0;
  double end = 1;
};

Method read_method(const Call& call) {
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  if (call.opset < 11) return {mode};
  return {mode,
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          call.real("cubic_coeff_a", -0.75F),
          call.flag("exclude_outside"),
          call.flag("antialias"),
          call.real("extrapolation_value", 0)};
}

/// Where an output pixel lies among the input's.
double source_of(const Method& method, const Stretch& stretch, std::int64_t pixel) {
  const auto x = static_cast<double>(pixel);
  const auto from = static_cast<double>(stretch.from);
  const auto unscaled = [&](double distance) { return distance * from / stretch.exact; };
  const std::string_view rule = method.coordinates;
  if (rule == "asymmetric") return unscaled(x);
  if (rule == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  const auto last = static_cast<double>(stretch.to - 1);
  if (rule == "align_corners") return last == 0 ? 0 : x * (from - 1) / last;
  if (rule == "tf_crop_and_resize") {
    const double share = last == 0 ? 0.5 : x / last;
    return (stretch.start + share * (stretch.end - stretch.start)) * (from - 1);
  }
  if (rule == "pytorch_half_pixel" && stretch.to == 1) return 0;
  const double lost = rule == "half_pixel_symmetric" ? stretch.exact - static_cast<double>(stretch.to) : 0;
  return unscaled(x + 0.5 + lost / 2) - 0.5;
}

bool is_inside(double position, const Stretch& stretch) {
  return position >= 0 && position <= static_cast<double>(stretch.from - 1);
}

std::int64_t nearest_inside(double position, const Stretch& stretch) {
  return static_cast<std::int64_t>(std::fmin(std::fmax(position, 0), static_cast<double>(stretch.from - 1)));
}

Integers nearest_pixels(const Method& method, const Stretch& stretch) {
  const bool up = method.rounding == "ceil" || (method.rounding == "simple" && stretch.scale() < 1);
  Integers pixels = count_up(stretch.to);
  for (std::int64_t& pixel : pixels) {
    // A scale is a float, so a position that is meant to be whole is so only to that precision.
    const double position = static_cast<float>(source_of(method, stretch, pixel));
    double rounded = up ? std::ceil(position) : std::floor(position);
    if (method.rounding == "round_prefer_floor") rounded = std::ceil(position - 0.5);
    if (method.rounding == "round_prefer_ceil") rounded = std::floor(position + 0.5);
    pixel = nearest_inside(rounded, stretch);
  }
  return pixels;
}

double filter_weight(const Method& method, double distance) {
  const double x = std::fabs(distance);
  const double a = method.cubic_a;
  if (method.mode != "cubic") return std::fmax(1 - x, 0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

Taps filter_taps(const Method& method, const Stretch& stretch) {
  const double narrowing = method.antialias ? std::min(stretch.scale(), 1.0) : 1;
  const double reach = std::ceil((method.mode == "cubic" ? 2 : 1) / narrowing);
  Taps taps(stretch.to, 2 * static_cast<std::int64_t>(reach));
  std::vector<double> weights(taps.shape[1]);
  for (std::int64_t pixel = 0; pixel < stretch.to; ++pixel) {
    const double centre = source_of(method, stretch, pixel);
    const auto position = [&](std::size_t tap) { return std::floor(centre) - reach + 1 + static_cast<double>(tap); };
    for (std::size_t tap = 0; tap < weights.size(); ++tap) {
      const bool counts = !method.exclude_outside || is_inside(position(tap), stretch);
      weights[tap] = counts ? filter_weight(method, (position(tap) - centre) * narrowing) : 0;
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::size_t tap = 0; tap < weights.size(); ++tap)
      taps.add(nearest_inside(position(tap), stretch), total != 0 ? weights[tap] / total : 0);
  }
  return taps;
}

bool only_repeats(const Integers& pixels, const Stretch& stretch) {
  if (stretch.to % stretch.from != 0) return false;
  for (std::int64_t i = 0; i < stretch.to; ++i)
    if (pixels[i] != i / (stretch.to / stretch.from)) return false;
  return true;
}

/// Repeats each element along each axis by views alone.
Value* repeat(Graph& graph, Value* x, const Integers& factors) {
  Shape single;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    single.push_back(x->shape[axis]);
    repeated.push_back(x->shape[axis]);
    result.push_back(x->shape[axis] * factors[axis]);
    if (factors[axis] == 1) continue;
    single.push_back(1);
    repeated.push_back(factors[axis]);
  }
  return reshape(graph, expand(graph, reshape(graph, x, single), repeated), result);
}

Value* blank_outside(const Call& call, Value* y, const Method& method, const Stretch& stretch) {
  std::vector<bool> inside;
  for (std::int64_t pixel = 0; pixel < stretch.to; ++pixel)
    inside.push_back(is_inside(source_of(method, stretch, pixel), stretch));
  Value* mask =
      along_axis(call.graph, call.graph.add_constant(Tensor::from({stretch.to}, inside)), stretch.axis, y->rank());
  return call.apply(ops::Function::Where, {mask, y, call.number(method.outside_value, y->type)});
}

void require_one_each(std::string_view what, std::size_t count, std::size_t needed) {
  if (count != needed) fail<ModelError>("there are {} {}, not {}; export the model again", count, what, needed);
}

void set_length(Stretch& stretch, double exact, double rounded) {
  if (stretch.from < 1 || !(rounded >= 1 && rounded <= limits::kComputedConstantElements))
    fail<ModelError>("{} pixels cannot be resized to {}; use another input size", stretch.from, exact);
  stretch.exact = exact;
  stretch.to = static_cast<std::int64_t>(rounded);
}

void set_scales(std::vector<Stretch>& stretches, const std::vector<float>& scales) {
  require_one_each("scales", scales.size(), stretches.size());
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const double exact = static_cast<double>(stretches[i].from) * scales[i];
    set_length(stretches[i], exact, std::floor(static_cast<float>(exact)));
  }
}

void set_sizes(std::vector<Stretch>& stretches, const Integers& sizes, std::string_view policy) {
  require_one_each("sizes", sizes.size(), stretches.size());
  for (std::size_t i = 0; i < sizes.size(); ++i)
    set_length(stretches[i], static_cast<double>(sizes[i]), static_cast<double>(sizes[i]));
  if (policy == "stretch" || sizes.empty()) return;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  const double scale = (policy == "not_larger" ? least : most).scale();
  for (Stretch& stretch : stretches) {
    const double exact = scale * static_cast<double>(stretch.from);
    set_length(stretch, exact, std::round(exact));
  }
}

std::vector<Stretch> read_stretches(const Call& call, const Method& method) {
  const Value* x = call.input(0);
  std::vector<Stretch> stretches;
  for (const int axis : checked_axes(call.integers("axes", count_up(x->rank())), x->rank()))
    stretches.push_back({axis, x->shape[axis]});

  const std::string_view policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (call.has_input(3) && call.constant_input(3).size() > 0) {
    set_sizes(stretches, call.integers_input(3), policy);
  } else {
    set_scales(stretches, call.has("scales") ? call.reals("scales") : call.reals_input(call.has_input(2) ? 2 : 1));
  }
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<float> region = call.reals_input(1);
    require_one_each("bounds of the region", region.size(), 2 * stretches.size());
    for (std::size_t i = 0; i < stretches.size(); ++i) {
      stretches[i].start = region[i];
      stretches[i].end = region[stretches.size() + i];
    }
  }
  std::erase_if(stretches, [](const Stretch& one) { return one.scale() == 1 && one.start == 0 && one.end == 1; });
  return stretches;
}

Values resize(const Call& call) {
  const Method method = read_method(call);
  const std::vector<Stretch> stretches = read_stretches(call, method);
  Value* x = call.input(0);
  Integers repeats(x->rank(), 1);
  for (const Stretch& stretch : stretches) {
    if (method.mode != "nearest") {
      x = filter_taps(method, stretch).resample(call.graph, x, stretch.axis);
    } else if (const Integers pixels = nearest_pixels(method, stretch); only_repeats(pixels, stretch)) {
      repeats[stretch.axis] = stretch.to / stretch.from;
    } else {
      x = take(call.graph, x, stretch.axis, pixels);
    }
  }
  x = repeat(call.graph, x, repeats);
  if (method.coordinates == "tf_crop_and_resize")
    for (const Stretch& stretch : stretches) x = blank_outside(call, x, method, stretch);
  return {x};
}

}  // namespace

Table resize_operators() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace lobula::operators
