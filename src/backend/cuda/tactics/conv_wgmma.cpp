// The source, weights and tensor map of kernels/conv/wgmma.cuh, for a convolution or a chain that starts with one.
#include <algorithm>
#include <cstring>
#include <set>

#include "backend/cuda/tactics/wgmma_tiling.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

using wgmma::Load;
using wgmma::Tiling;

/// The convolutions of a step, without a pool that may follow them.
std::span<const Step> layers_of(const Step& step) {
  if (step.links.empty()) return {&step, 1};
  return {step.links.data(), step.links.size() - (step.links.back().op.is<ops::Pool>() ? 1 : 0)};
}

/// The pixels' stride, if they are evenly spaced through all rows and pictures.
std::optional<std::int64_t> even_stride(const View& view) {
  const bool even =
      view.strides[2] == view.shape[3] * view.strides[3] && view.strides[0] == view.shape[2] * view.strides[2];
  if (even) return view.strides[3];
  return view.shape[2] * view.shape[3] == 1 ? std::optional(view.strides[0]) : std::nullopt;
}

bool halves_the_picture(const Step& step) {
  const auto& pool = *step.op.as<ops::Pool>();
  const Shape& shape = step.inputs[0].shape;
  return pool.kind == ops::Pool::Kind::Max && pool.window == ops::Window{{2, 2}, {2, 2}} && shape[2] % 2 == 0 &&
         shape[3] % 2 == 0;
}

bool links_to(const Step& layer, const Step& next) {
  const auto* conv = next.op.as<ops::Conv>();
  const auto is_half = [](const View& view) { return view.type == DataType::Float16; };
  return conv != nullptr && conv->groups == 1 && conv->window == ops::Window{} && is_half(layer.inputs[0]) &&
         is_half(layer.outputs[0]) && layer.inputs.size() == 3;
}

std::optional<wgmma::Problem> problem_of(const Step& step) {
  const std::span<const Step> layers = layers_of(step);
  const Step& first = layers.front();
  const Step& last = layers.back();
  if (!first.op.is<ops::Conv>() || is_stem(first) || layers.size() > 3) return std::nullopt;
  if (first.inputs[0].type == DataType::Float32 || last.outputs[0].type == DataType::Float32) return std::nullopt;
  for (std::size_t i = 1; i < layers.size(); ++i)
    if (!links_to(layers[i - 1], layers[i])) return std::nullopt;

  const auto& conv = *first.op.as<ops::Conv>();
  const auto bytes_of = [](const View& view) { return static_cast<std::int64_t>(size_of(view.type)); };
  const View* residual = operand_of(last, ops::Function::Add);
  wgmma::Problem problem{.shape = {first, conv.window},
                         .element_bytes = bytes_of(first.inputs[0]),
                         .evenly_spaced = even_stride(first.inputs[0]).has_value(),
                         .diagonal = conv.groups > 1,
                         .pooled = layers.size() < step.links.size(),
                         .links = static_cast<int>(layers.size() - 1),
                         .middle_filters = layers.size() == 3 ? layers[1].outputs[0].shape[1] : 0,
                         .filters = last.inputs[1].shape[0],
                         .output_bytes = bytes_of(last.outputs[0]),
                         .residual_bytes = residual != nullptr ? bytes_of(*residual) : 0};
  const bool depthwise = conv.is_depthwise(problem.shape.channels, problem.shape.filters);
  if (problem.diagonal && (!depthwise || problem.links == 0)) return std::nullopt;
  if (problem.pooled && (problem.links > 0 || residual != nullptr || !halves_the_picture(step.links.back())))
    return std::nullopt;

  problem.number_kinds = number_kinds(last) + Edges(first).count() - 1;  // Each edge has a bias of its own.
  using enum ops::Function;
  for (const ops::EpilogueStep& next : conv.epilogue)
    problem.uses_special_functions |= next.function == Silu || next.function == Mish || next.function == Sigmoid;
  return problem;
}

/// Appends weights in the order that the tensor cores read them.
class Packing {
 public:
  /// Tiles of `columns` filters, in chunks of `depth` channels. `run` is 0 where the filters keep their order.
  void add_dense(const Job& layer, std::int64_t columns, std::int64_t depth, std::int64_t run) {
    const Shape& shape = layer.step.inputs[1].shape;
    const bool is_int8 = layer.step.inputs[1].type == DataType::Int8;
    const Weights weights(layer, is_int8 ? DataType::Int8 : DataType::Float16);
    const std::int64_t unit = is_int8 ? 16 : 8;
    for (std::int64_t first = 0; first < shape[0]; first += columns)
      for (std::int64_t chunk = 0; chunk < shape[1]; chunk += depth)
        for (std::int64_t tap = 0; tap < shape[2] * shape[3]; ++tap)
          for (std::int64_t k = chunk; k < chunk + depth; k += unit)
            for (std::int64_t column = 0; column < columns; ++column) {
              const std::int64_t filter = first + (run > 0 ? filter_of_column(column, columns, run) : column);
              if (is_int8) {
                add<std::int8_t, 16>([&](int i) { return static_cast<std::int8_t>(weights.at(filter, k + i, tap)); });
              } else {
                add<Half, 8>([&](int i) { return Half(weights.at(filter, k + i, tap)); });
              }
            }
  }

  void add_diagonal(const Job& layer, const Tiling& t) {
    const Weights weights(layer, DataType::Float16);
    for (std::int64_t chunk = 0; chunk < t.shape.channels; chunk += t.bk)
      for (std::int64_t tap = 0; tap < t.shape.taps(); ++tap)
        for (std::int64_t k = chunk; k < chunk + t.bk; k += 8)
          for (std::int64_t filter = k / 16 * 16; filter < k / 16 * 16 + 16; ++filter)
            add<Half, 8>([&](int i) { return Half(k + i == filter ? weights.at(filter, 0, tap) : 0); });
  }

  void add_bias(const Job& layer, std::int64_t columns) {
    const Tensor bias = layer.program.constant(layer.step.inputs[2]);
    const std::span<const float> values = bias.values<float>();
    for (std::int64_t k = 0; k < columns; ++k)
      add<float, 1>([&](int) { return k < std::ssize(values) ? values[k] : 0; });
  }

  Tensor tensor() const { return Tensor::from({std::ssize(bytes_)}, bytes_); }

 private:
  template <class T, int kCount>
  void add(auto element) {
    std::array<T, kCount> elements{};
    for (int i = 0; i < kCount; ++i) elements[i] = element(i);
    const auto* first = reinterpret_cast<const std::uint8_t*>(elements.data());
    bytes_.insert(bytes_.end(), first, first + sizeof(elements));
  }

  std::vector<std::uint8_t> bytes_;
};

std::int64_t run_of(const Step& step, const Tiling& t) {
  return longest_run(layers_of(step).back(), t.links > 0 ? t.last_bn() : t.bn);
}

Tensor pack_weights(const Job& job, const Tiling& t) {
  const auto layer = [&](int i) { return Job{layers_of(job.step)[i], job.program, job.target}; };
  const std::int64_t run = run_of(job.step, t);
  Packing packing;
  if (t.diagonal) {
    packing.add_diagonal(layer(0), t);
  } else {
    packing.add_dense(layer(0), t.bn, t.bk, t.links > 0 ? 0 : run);
  }
  for (int link = 1; link <= t.links; ++link) {
    const std::int64_t depth = link == 1 ? t.bn : t.middle_bn();
    packing.add_bias(layer(link - 1), depth);
    packing.add_dense(layer(link), link == t.links ? t.last_bn() : t.middle_bn(), depth, link == t.links ? run : 0);
  }
  return packing.tensor();
}

TensorMap tensor_map(const View& input, const Tiling& t) {
  const auto bk = static_cast<int>(t.bk);
  const auto pixels =
      static_cast<int>(t.load == Load::Flat ? std::min(t.bm(), t.shape.output_pixels()) : t.box_pixels());
  const std::int64_t bytes = t.element_bytes;
  if (t.load == Load::Flat)
    return {
        input, {t.shape.channels, t.shape.output_pixels()}, {even_stride(input).value() * bytes}, {bk, pixels}, {1, 1}};
  const auto across = static_cast<int>(t.shape.window.stride[1]);
  const auto down = static_cast<int>(t.shape.window.stride[0]);
  TensorMap map{input,
                {t.shape.channels, t.shape.width, t.shape.height, t.shape.pictures},
                {input.strides[3] * bytes, input.strides[2] * bytes, input.strides[0] * bytes},
                {bk, pixels},
                {1, across, down, 1}};
  if (t.load == Load::Patch) {
    map.box = {bk, static_cast<int>(t.patch_width()) * across, static_cast<int>(t.patch_height()) * down, 1};
  } else {
    map.corners = t.corners(t.load == Load::Strip);
  }
  return map;
}

void add_functions(Source& source, std::span<const Step> layers, const Tiling& t) {
  const bool is_int8 = t.element_bytes == 1;
  source.alias("Sum", is_int8 ? "int" : "float").line(wgmma::definition(t.weight_columns(), is_int8, false));
  for (const std::int64_t columns : std::set{t.middle_bn(), t.links > 0 ? t.last_bn() : 0})
    if (columns > 0) source.line(wgmma::definition(columns, false, true));
  std::string activations;
  for (int i = 0; i < t.links; ++i)
    activations += fmt::format("layer == {} ? {} : ", i, epilogue_expression(layers[i]));
  source.line(fmt::format("INLINE float activate(int layer, float sum) {{ return {}0; }}", activations));
}

Kernel build(const Job& job, const Tiling& t) {
  // The epilogue is that of the last convolution, with the outputs of the whole.
  Step last = layers_of(job.step).back();
  last.outputs = job.step.outputs;
  ConvShape shape = t.shape;
  shape.filters = t.filters;
  const std::int64_t blocks =
      std::min(t.blocks_that_fit(job.target), ceil_div(t.tiles(), job.target.multiprocessors) + 1);

  Source source = conv_source(last, shape);
  source.constants({{"LOAD", static_cast<int>(t.load)}, {"GRID_H", t.grid(0)}, {"GRID_W", t.grid(1)}})
      .constants({{"TEAMS", t.teams}, {"ALTERNATE", t.alternate}, {"MI", t.mi}, {"BN", t.bn}, {"BK", t.bk}})
      .constants({{"TAPS", t.taps}, {"PIXEL_STAGES", t.pixel_stages}, {"WEIGHT_STAGES", t.weight_stages}})
      .constants({{"FILTERS", t.shape.filters}, {"DIAGONAL", t.diagonal}, {"POOLED", t.pooled}})
      .constants({{"LINKS", t.links},
                  {"LINK_BYTES", t.link_bytes()},
                  {"MIDDLE_BN", std::max<std::int64_t>(t.middle_bn(), 16)}})
      .constants({{"LAST_BN", t.last_bn()}, {"RUN", run_of(job.step, t)}, {"DESCENDING", job.step.descending}})
      .constants({{"THREADS", t.threads()}, {"BLOCKS_PER_MULTIPROCESSOR", blocks}})
      .constants({{"ONE_ROUND", t.tiles() <= job.target.multiprocessors}});
  add_functions(source, layers_of(job.step), t);
  Kernel kernel = source.kernel("conv/wgmma", t.tiles() * t.threads(), t.threads(),
                                conv_arguments({last, job.program, job.target}, tensor_map(job.step.inputs[0], t),
                                               [job, t] { return pack_weights(job, t); }));
  kernel.shared_bytes = t.shared_bytes();
  kernel.persistent_unit = t.filter_tiles();
  return kernel;
}

}  // namespace

std::string wgmma::definition(std::int64_t columns, bool is_int8, bool from_registers) {
  std::string places;
  std::string sums;
  const std::int64_t count = columns / 2;
  for (int i = 0; i < count; ++i) {
    places += fmt::format("{}%{}", i > 0 ? "," : "", i);
    sums += fmt::format("{}\"+{}\"(sums[{}])", i > 0 ? "," : "", is_int8 ? 'r' : 'f', i);
  }
  const std::string left = from_registers
                               ? fmt::format("{{%{},%{},%{},%{}}}", count + 2, count + 3, count + 4, count + 5)
                               : fmt::format("%{}", count + 2);
  const std::string_view signs_and_transposes = is_int8 ? "" : from_registers ? ", 1, 1, 0" : ", 1, 1, 0, 0";
  return fmt::format(
      "INLINE void wgmma({10} (&sums)[{0}], {1}, u64 b, bool accumulate) {{ asm volatile(\"{{ .reg .pred p; "
      "setp.ne.b32 p, %{2}, 0; wgmma.mma_async.sync.aligned.m64n{3}{4} {{{5}}}, {6}, %{0}, p{7}; }}\" : {8} : "
      "\"l\"(b), \"r\"(int(accumulate)), {9}); }}",
      count, from_registers ? "const u32 (&a)[4]" : "const u64& a", count + 1, columns,
      is_int8 ? "k32.s32.s8.s8" : "k16.f32.f16.f16", places, left, signs_and_transposes, sums,
      from_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))", is_int8 ? "int" : "float");
}

void add_wgmma_tactics(const Job& job, std::vector<Tactic>& tactics) {
  if (job.target.architecture != 90) return;
  const std::optional<wgmma::Problem> problem = problem_of(job.step);
  if (!problem) return;
  for (const Tiling& tiling : wgmma::tilings_for(*problem, job))
    tactics.push_back({tiling.name(), tiling.cost, [job, tiling] { return build(job, tiling); }, tiling.order()});
}

}  // namespace lobula::cuda
