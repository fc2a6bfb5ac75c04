#include "backend/cuda/tactics/source.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace lobula::cuda {

Source& Source::constants(std::initializer_list<std::pair<std::string_view, std::int64_t>> values) {
  for (const auto& [name, value] : values) line(fmt::format("constexpr auto {} = {};", name, value));
  return *this;
}

Source& Source::alias(std::string_view name, std::string_view type) {
  return line(fmt::format("using {} = {};", name, type));
}

Source& Source::number(std::string_view name, float value) {
  return line(fmt::format("INLINE float {}() {{ return {}; }}", name, literal(value)));
}

Source& Source::line(std::string_view code) {
  text_.append(code).push_back('\n');
  return *this;
}

Kernel Source::kernel(std::string_view file, std::int64_t threads, int threads_per_block,
                      std::vector<Argument> arguments) const {
  std::string entry(file);
  std::ranges::replace(entry, '/', '_');
  return {.entry = entry,
          .source = fmt::format("#include \"common/prelude.cuh\"\n{}#include \"{}.cuh\"\n", text_, file),
          .arguments = std::move(arguments),
          .blocks = ceil_div(threads, threads_per_block),
          .threads = threads_per_block};
}

std::string_view type_name(DataType type) {
  constexpr std::array kNames{"float", "half", "double", "i64", "int", "signed char", "u8", "bool"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::string literal(float value) { return fmt::format("__uint_as_float({:#x}u)", std::bit_cast<std::uint32_t>(value)); }

std::string call(ops::Function function, std::string operands, float alpha, float beta) {
  using enum ops::Function;
  const bool takes_both = function == Clip || function == HardSigmoid;
  if (takes_both || function == LeakyRelu || function == Elu) operands += ", " + literal(alpha);
  if (takes_both) operands += ", " + literal(beta);
  return fmt::format("{}({})", to_string(function), operands);
}

std::string pixels_type(const View& view, int channel_axis) {
  Shape sizes = view.shape;
  Strides strides = view.strides;
  sizes.erase(sizes.begin() + channel_axis);
  strides.erase(strides.begin() + channel_axis);
  return fmt::format("Pixels<{}, {}, {}, {}, {}>", sizes[1], sizes[2], strides[0], strides[1], strides[2]);
}

Rows::Rows(const std::vector<View>& views, int axis) : views_(views), axis_(axis), loops_{views[0].shape} {
  loops_.shape[axis] = 1;
  for (const View& view : views) loops_.strides.push_back(view.strides);
  loops_ = simplify(loops_);
}

void Rows::follow(std::size_t operand) {
  const Strides& own = loops_.strides[operand];
  const auto densest = std::ranges::find(own, 1) - own.begin();
  if (densest == std::ssize(own)) return;
  const auto move_last = [&](std::vector<std::int64_t>& list) {
    std::rotate(list.begin() + densest, list.begin() + densest + 1, list.end());
  };
  move_last(loops_.shape);
  std::ranges::for_each(loops_.strides, move_last);
}

std::string Rows::type(std::size_t operand, std::int64_t vector_length) const {
  const View& view = views_[operand];
  const auto unit = std::min<std::int64_t>(vector_length, 16 / static_cast<std::int64_t>(size_of(view.type)));
  bool aligned = unit > 1 && view.strides[axis_] == 1 && view.offset % unit == 0;
  std::string axes;
  for (std::size_t axis = loops_.shape.size(); axis-- > 0;) {
    const std::int64_t stride = loops_.shape[axis] > 1 ? loops_.strides[operand][axis] : 0;
    aligned = aligned && stride % unit == 0;
    axes += fmt::format(", Axis<{}, {}>", loops_.shape[axis], stride);
  }
  return fmt::format("Row<{}, {}, {}{}>", type_name(view.type), view.strides[axis_], aligned, axes);
}

std::string row_major_type(const View& view) {
  View order = view;
  order.strides = dense_strides(view.shape);
  return Rows({order, view}, static_cast<int>(view.shape.size()) - 1).type(1);
}

int lanes_for(const View& view, int axis) {
  const std::int64_t length = std::max<std::int64_t>(view.shape[axis], 1);
  // Strided rows are read best by one thread each, side by side, as long as there are rows enough to fill the GPU.
  const bool plenty = element_count(view.shape) / length >= 4096;
  const std::int64_t most = view.strides[axis] != 1 && plenty ? 4 : 32;
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(length / 8, 1, most)));
}

}  // namespace lobula::cuda
