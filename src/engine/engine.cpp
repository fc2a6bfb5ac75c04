#include "engine/engine.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "engine/precision/calibrate.h"
#include "engine/tensor_inputs.h"
#include "import/context.h"
#include "import/instantiate.h"
#include "passes/rebatch.h"
#include "vision/description/inputs.h"
#include "vision/heads/tiles.h"
#include "vision/pictures/codecs.h"
#include "vision/pictures/layout.h"

namespace lobula {
namespace {

/// The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: few enough to compile, and under a third of a batch is ever padding.
std::int64_t bucket(std::int64_t count) {
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  return count <= power / 4 * 3 ? power / 4 * 3 : power;
}

/// Each plan finds the same things to tell.
Notice without_repeats(const Notice& notice) {
  if (!notice) return {};
  return [notice, mutex = std::make_shared<std::mutex>(),
          told = std::make_shared<std::set<std::string>>()](std::string_view sentence) {
    if (const std::scoped_lock lock(*mutex); told->emplace(sentence).second) notice(sentence);
  };
}

}  // namespace

Engine::Engine(Network network, Device device, ModelOptions options)
    : device_(with_built_precision(std::move(device), network, options)),
      network_(with_quantisers_taken(std::move(network), device_.info.precision)),
      options_(std::move(options)),
      described_(describe_network(network_, options_)),
      varying_sizes_(has_varying_sizes(network_)) {
  options_.notice = without_repeats(options_.notice);
  Calibrated calibrated = calibrate(*this, options_);
  network_.layers = std::move(calibrated.layers);
  calibration_ = std::move(calibrated.report);
}

Engine::Engine(const Engine& other, Device device, std::shared_ptr<const LayerPrecisions> layers)
    : device_(std::move(device)),
      network_(other.network_),
      options_{.max_batch = 1},
      described_{other.described_.description, other.described_.input_shapes},
      varying_sizes_(other.varying_sizes_) {
  network_.layers = std::move(layers);
  if (other.described_.graph) described_.graph = other.described_.graph->clone();
}

PrecisionReport Engine::precisions() const { return report_precisions(*this, calibration_); }

std::int64_t Engine::exported_batch() const {
  const std::vector<Shape>& shapes = described_.input_shapes;
  const std::size_t input = find_picture_input(network_).value_or(PictureInput{}).index;
  return shapes.empty() || shapes[input].empty() ? 1 : std::max<std::int64_t>(shapes[input][0], 1);
}

const HeadInfo& Engine::require_head() const {
  const std::optional<HeadInfo>& head = description().head;
  if (!head)
    fail<ModelError>("{} cannot run on pictures: {}. The bare network runs on tensors (--tensor)", network_.source,
                     description().why_no_head);
  return *head;
}

PlanKey Engine::bare_plan_key(int batch) const {
  if (!described_.graph)
    fail<InputError>(
        "{}: the shapes of its inputs are open; give --size WxH if it takes a picture, or export it with "
        "fixed shapes",
        network_.source);
  return {described_.input_shapes, ceil_div(batch, exported_batch())};
}

std::vector<PlanKey> Engine::plan_keys(std::span<const int> batches) const {
  std::vector<PlanKey> keys;
  if (!described_.graph) return keys;
  const auto add = [&](std::int64_t copies, bool with_head) {
    const PlanKey key{described_.input_shapes, copies, with_head};
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  };
  for (const int batch : batches) {
    const std::int64_t copies = bare_plan_key(batch).copies;
    add(copies, false);
    add(bucket(copies), false);
    if (!description().head) continue;
    add(copies, true);
    add(bucket(copies), true);
  }
  return keys;
}

Graph Engine::graph_for(const PlanKey& key) const {
  const Sizes sizes = !key.with_head && varying_sizes_ ? Sizes::Report : Sizes::Omit;
  const bool at_hand = described_.graph && key.input_shapes == described_.input_shapes && sizes == Sizes::Omit;
  Graph graph = at_hand ? described_.graph->clone() : instantiate(network_, key.input_shapes, sizes);
  return in_context(network_.source, [&] {
    if (key.with_head) pipeline::add_head(graph, description(), &network_);
    return key.copies > 1 ? rebatch(graph, key.copies) : std::move(graph);
  });
}

CompileOptions Engine::compile_options() const {
  const DataType real = device().precision == Precision::Fp16 ? DataType::Float16 : DataType::Float32;
  return {.precision = device().precision == Precision::Int8 ? backend().default_precision() : real,
          .tune = options_.tune,
          .progress = options_.progress,
          .layers = network_.layers,
          .notice = options_.notice,
          .stored = network_.device_cache.get(),
          .trust_kernels = options_.trust_kernels};
}

std::shared_ptr<const Plan> Engine::compile(Graph graph, const CompileOptions& options) const {
  return in_context(network_.source, [&] { return device_.backend->compile(std::move(graph), options); });
}

std::shared_ptr<ExecutionPool> Engine::plan(const PlanKey& key) const {
  return plans_.get(key, [&] {
    Graph graph = graph_for(key);
    Ports ports{key.copies};
    for (const Port& input : graph.inputs()) ports.inputs.push_back({input.value->type, input.value->shape});
    for (const Port& output : graph.outputs()) ports.outputs.push_back({output.value->type, output.value->shape});
    return std::make_shared<ExecutionPool>(compile(std::move(graph), compile_options()), std::move(ports));
  });
}

void Engine::keep(const PlanKey& key) const {
  const std::shared_ptr<ExecutionPool> pool = plan(key);
  pool->lend([](Execution& /*execution*/) {});
  plans_.keep(key, pool);
}

std::int64_t Engine::most_copies(const PlanKey& key) const {
  const std::size_t input = find_picture_input(network_).value_or(PictureInput{}).index;
  const bool has_rows = input < key.input_shapes.size() && !key.input_shapes[input].empty();
  return ceil_div(options_.max_batch, has_rows ? std::max<std::int64_t>(key.input_shapes[input][0], 1) : 1);
}

PlanKey Engine::padded(PlanKey key) const {
  key.copies = plans_.kept_room_for(key).value_or(std::min(bucket(key.copies), most_copies(key)));
  return key;
}

void Engine::prepare(int batch, std::optional<Size> picture) const {
  require_head();
  if (batch < 1 || batch > options_.max_batch)
    fail<InputError>("the batch must be from 1 to the model's max_batch of {}, not {}", options_.max_batch, batch);
  if (picture) check_picture_size(picture->width, picture->height);
  const Size size =
      picture ? place({0, 0, picture->width, picture->height}, description()).input : description().size.value();
  keep({input_shapes_at(network_, size), ceil_div(batch, exported_batch()), true});
}

std::vector<Result> Engine::run_batch(Execution& execution, std::int64_t room, std::span<const pipeline::Slot> slots,
                                      const RunOptions& options) const {
  pipeline::set_slots(execution, room, slots, description(), options);
  execution.run();
  return pipeline::read_results(execution, room, slots, description(), options);
}

std::vector<Result> Engine::run_slots(std::span<const pipeline::Slot> slots, const RunOptions& options,
                                      const CallersMemory& memory) const {
  // Slots that need the network at different sizes run apart, so that none changes another's results.
  std::map<std::pair<int, int>, std::vector<std::size_t>> by_size;
  for (std::size_t i = 0; i < slots.size(); ++i)
    by_size[{slots[i].placement.input.width, slots[i].placement.input.height}].push_back(i);

  const std::int64_t unit = exported_batch();
  std::vector<Result> results(slots.size());
  for (const auto& [size, numbers] : by_size) {
    PlanKey key{input_shapes_at(network_, Size{size.first, size.second}), 1, true};
    for (std::span left(numbers); !left.empty();) {
      key.copies = std::min(ceil_div(std::ssize(left), unit), most_copies(key));
      key = padded(key);
      const std::int64_t room = key.copies * unit;
      std::vector<pipeline::Slot> batch;
      for (const std::size_t i : left.first(std::min(std::ssize(left), room))) batch.push_back(slots[i]);
      plan(key)->lend([&](Execution& execution) {
        memory.come_before(execution);
        for (Result& result : run_batch(execution, room, batch, options)) {
          results[left.front()] = std::move(result);
          left = left.subspan(1);
        }
      });
    }
  }
  return results;
}

std::vector<Result> Engine::run(std::span<const PictureView> pictures, const RunOptions& options) const {
  return run(pictures, options, admit(pictures, options));
}

CallersMemory Engine::admit(std::span<const PictureView> pictures, const RunOptions& options) const {
  require_head();
  validate(options);
  CallersMemory memory(device());
  for (const PictureView& picture : pictures) memory.add(picture);
  return memory;
}

std::vector<Result> Engine::run(std::span<const PictureView> pictures, const RunOptions& options,
                                const CallersMemory& memory) const {
  std::vector<pipeline::Slot> slots;
  if (!options.tile) {
    for (const PictureView& picture : pictures) slots.emplace_back(picture, description());
    return run_slots(slots, options, memory);
  }

  std::vector<Tiles> tilings;
  for (const PictureView& picture : pictures) {
    const Tiles& tiles = tilings.emplace_back(Size{picture.width, picture.height}, *options.tile, description());
    for (const Region& region : tiles.regions()) slots.emplace_back(picture, region, description());
  }
  std::vector<Result> parts = run_slots(slots, options, memory);
  std::vector<Result> results;
  for (std::span rest(parts); const Tiles& tiles : tilings) {
    results.push_back(tiles.merge(rest.first(tiles.regions().size()), description()));
    rest = rest.subspan(tiles.regions().size());
  }
  return results;
}

std::shared_ptr<void> Engine::lock_memory(const PictureView& picture) const {
  validate(picture);
  if (picture.memory != Memory::Host) return nullptr;
  const std::span<const std::byte> bytes = pixel_bytes_of(picture);
  if (picture.format != PixelFormat::Nv12) return backend().lock(bytes);
  const std::span<const std::byte> chroma = chroma_bytes_of(picture);
  // Two locks cannot share a page.
  if (chroma.data() == reinterpret_cast<const std::byte*>(picture.row(picture.height)))
    return backend().lock({bytes.data(), chroma.data() + chroma.size()});
  const std::array locks{backend().lock(bytes), backend().lock(chroma)};
  return locks[0] && locks[1] ? std::make_shared<std::array<std::shared_ptr<void>, 2>>(locks) : nullptr;
}

NamedTensors Engine::run_network(const NamedTensors& inputs) const {
  NamedTensors outputs;
  plan(plan_key_for(network_, inputs))->lend([&](Execution& execution) {
    set_inputs(execution, network_, inputs);
    execution.run();
    std::vector<Tensor> results(network_.outputs.size() + (varying_sizes_ ? 1 : 0));
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = execution.output(i);
    if (varying_sizes_) results = cut_to_sizes(std::move(results));
    for (std::size_t i = 0; i < results.size(); ++i)
      outputs[network_.outputs[i].name] = results[i].cast(network_.outputs[i].type);
  });
  return outputs;
}

}  // namespace lobula
