#include "engine/engine.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "engine/tensor_inputs.h"
#include "import/instantiate.h"
#include "passes/rebatch.h"
#include "vision/heads/pipeline.h"

namespace lobula {
namespace {

/// The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: few enough to compile, and under a third of a batch is ever padding.
std::int64_t bucket(std::int64_t count) {
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  return count <= power / 4 * 3 ? power / 4 * 3 : power;
}

std::span<const std::byte> bytes_of(const PictureView& picture) {
  const std::size_t last_row = static_cast<std::size_t>(picture.width) * bytes_per_pixel(picture.format);
  return std::as_bytes(std::span(picture.pixels, (picture.height - 1) * picture.pitch + last_row));
}

}  // namespace

Engine::Engine(Network network, Device device, ModelOptions options)
    : network_(std::move(network)),
      device_(std::move(device)),
      options_(std::move(options)),
      described_(describe_network(network_, options_)) {}

std::int64_t Engine::exported_batch() const {
  const std::vector<Shape>& shapes = described_.input_shapes;
  return shapes.empty() || shapes[0].empty() ? 1 : std::max<std::int64_t>(shapes[0][0], 1);
}

const HeadInfo& Engine::require_head() const {
  const std::optional<HeadInfo>& head = description().head;
  if (!head)
    fail<ModelError>("{} cannot run on pictures: {}. The bare network runs on tensors (--tensor)", network_.source,
                     description().why_no_head);
  return *head;
}

std::shared_ptr<ExecutionPool> Engine::plan(const PlanKey& key) const {
  return plans_.get(key, [&] {
    const bool at_hand = described_.graph && key.input_shapes == described_.input_shapes;
    Graph graph = at_hand ? described_.graph->clone() : instantiate(network_, key.input_shapes);
    const CompileOptions options{
        .precision = device().precision == Precision::Fp16 ? DataType::Float16 : DataType::Float32,
        .tune = options_.tune,
        .progress = options_.progress};
    try {
      if (key.with_head) pipeline::add_head(graph, description());
      if (key.copies > 1) graph = rebatch(graph, key.copies);
      return device_.backend->compile(std::move(graph), options);
    } catch (const ModelError& error) {
      fail<ModelError>("{}: {}", network_.source, error.what());
    }
  });
}

void Engine::set_pictures(Execution& execution, std::int64_t slots, std::span<const PictureView> pictures,
                          const RunOptions& options) const {
  const HeadInfo& head = require_head();
  Tensor frames(DataType::UInt8, {slots, sizeof(ops::Frame)});
  Tensor thresholds(DataType::Float32, {slots, 2});
  std::ranges::fill(thresholds.values<float>(), 1.0F);  // A blank slot gives suppression nothing to do.
  for (std::size_t slot = 0; slot < pictures.size(); ++slot) {
    ops::Frame frame = pipeline::frame_for(pictures[slot], description());
    frame.pixels = execution.stage(slot, bytes_of(pictures[slot]));
    std::memcpy(&frames.bytes()[slot * sizeof frame], &frame, sizeof frame);
    thresholds.values<float>()[2 * slot] = options.conf.value_or(head.conf);
    thresholds.values<float>()[2 * slot + 1] = options.iou.value_or(head.iou);
  }
  execution.set_input(pipeline::kFrames, frames);
  execution.set_input(pipeline::kThresholds, thresholds);
}

std::vector<Result> Engine::run_batch(Execution& execution, std::int64_t slots, std::span<const PictureView> pictures,
                                      const RunOptions& options) const {
  set_pictures(execution, slots, pictures, options);
  execution.run();
  const Tensor detections = execution.output(pipeline::kDetections);
  const Tensor counts = execution.output(pipeline::kCounts);
  std::vector<Result> results;
  results.reserve(pictures.size());
  for (std::size_t slot = 0; slot < pictures.size(); ++slot)
    results.push_back(pipeline::read_result(detections, counts, slot, pictures[slot], description()));
  return results;
}

std::vector<Result> Engine::run(std::span<const PictureView> pictures, const RunOptions& options) const {
  require_head();
  validate(options);
  for (const PictureView& picture : pictures) validate(picture);

  const std::int64_t unit = exported_batch();
  const std::int64_t most_copies = ceil_div(options_.max_batch, unit);
  std::vector<Result> results;
  while (!pictures.empty()) {
    const std::int64_t copies = std::min(bucket(ceil_div(std::ssize(pictures), unit)), most_copies);
    const auto batch = pictures.first(std::min(std::ssize(pictures), copies * unit));
    plan({described_.input_shapes, copies, true})->lend([&](Execution& execution) {
      std::ranges::move(run_batch(execution, copies * unit, batch, options), std::back_inserter(results));
    });
    pictures = pictures.subspan(batch.size());
  }
  return results;
}

NamedTensors Engine::run_network(const NamedTensors& inputs) const {
  NamedTensors outputs;
  plan(plan_key_for(network_, inputs))->lend([&](Execution& execution) {
    for (std::size_t i = 0; i < network_.inputs.size(); ++i) {
      const Tensor& tensor = inputs.at(network_.inputs[i].name);
      execution.set_input(i, is_floating(tensor.type()) ? tensor.cast(DataType::Float32) : tensor);
    }
    execution.run();
    for (std::size_t i = 0; i < network_.outputs.size(); ++i)
      outputs[network_.outputs[i].name] = execution.output(i).cast(network_.outputs[i].type);
  });
  return outputs;
}

}  // namespace lobula
