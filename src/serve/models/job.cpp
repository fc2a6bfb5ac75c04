#include "serve/models/job.h"

#include <algorithm>

#include "cli/json.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

bool is_usable_on(const Payload& tensor, std::optional<int> gpu) {
  const std::optional<GpuMemory>& memory = tensor.place->region->gpu;
  return memory && memory->gpu() == gpu && tensor.place->offset % size_of(*tensor.type) == 0;
}

TensorView view_on_gpu(const Payload& tensor, Shape shape) {
  return {tensor.place->region->gpu->data() + tensor.place->offset, *tensor.type, std::move(shape), Memory::Gpu};
}

bool overwrites_its_inputs(const Work& work) {
  for (const Payload& output : work.outputs)
    for (const Payload& input : work.inputs)
      if (output.place && input.place && output.place->overlaps(*input.place)) return true;
  return false;
}

/// Elements may be in shared memory, at any address, or Booleans other than 0 and 1.
void make_readable(Payload& input, Lease& lease) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(input.bytes.data()) % size_of(*input.type) == 0;
  if (!input.place && aligned && input.type != DataType::Bool) return;
  if (input.place) lease.grow(input.place->size);
  Tensor copy(*input.type, input.shape);
  if (input.place) input.place->read(copy.bytes());
  std::ranges::copy(input.bytes, copy.bytes().begin());
  if (input.type == DataType::Bool)
    for (std::byte& byte : copy.bytes()) byte = std::min(byte, std::byte{1});
  input.place.reset();
  input.hold(copy);
}

Bindings bind(const Work& work) {
  Bindings bindings{.fetch = std::vector<std::string>()};
  for (const Payload& input : work.inputs)
    bindings.inputs[input.name] =
        input.place ? view_on_gpu(input, input.shape)
                    : TensorView{const_cast<std::byte*>(input.bytes.data()), *input.type, input.shape};
  for (const Payload& output : work.outputs) {
    if (output.place) {
      const auto room = static_cast<std::int64_t>(output.place->size / size_of(*output.type));
      bindings.outputs[output.name] = view_on_gpu(output, {room});
    } else if (!output.name.empty()) {
      bindings.fetch->push_back(output.name);
    }
  }
  return bindings;
}

DecodedPicture decode_on_cpu(std::string_view file) {
  const auto picture = std::make_shared<const Picture>(decode_picture(as_bytes(file)));
  return {picture->view(), picture};
}

RunOptions read_options(const Parameters& parameters) {
  RunOptions options{.conf = real_parameter(parameters, "conf"), .iou = real_parameter(parameters, "iou")};
  options.top = std::min<std::int64_t>(count_parameter(parameters, "top").value_or(options.top), INT32_MAX);
  if (bool_parameter(parameters, "tile").value_or(false)) options.tile.emplace();
  validate(options);
  return options;
}

}  // namespace

void prepare_tensors(Job& job, std::optional<int> gpu) {
  const std::size_t batch_axes = job.work.signature->max_batch > 0 ? 1 : 0;
  for (Payload& input : job.work.inputs) {
    if (!input.place || !is_usable_on(input, gpu)) make_readable(input, job.lease);
    job.kind += list_text(std::span(input.shape).subspan(batch_axes));
  }
  for (Payload& output : job.work.outputs)
    if (output.place && !is_usable_on(output, gpu)) output.place.reset();
  if (overwrites_its_inputs(job.work)) {  // It runs alone, since it could not run again after a neighbour's fault.
    job.most_rows = job.rows;
    job.kind += fmt::format(" alone {}", job.rows);
  }
}

NamedShapes shapes_of(std::span<Job* const> batch) {
  NamedShapes shapes;
  for (const Payload& input : batch[0]->work.inputs) {
    Shape& shape = shapes[input.name] = input.shape;
    for (const Job* other : batch.subspan(1)) shape[0] += other->rows;
  }
  return shapes;
}

void run_tensors(const Model& model, std::span<Job* const> batch) {
  std::vector<Bindings> requests;
  for (const Job* job : batch) requests.push_back(bind(job->work));
  const std::vector<NetworkResult> results =
      model.run_bindings(requests, {.open_axis_is_batch = batch[0]->work.signature->max_batch > 0});
  for (std::size_t i = 0; i < batch.size(); ++i) {
    for (Payload& output : batch[i]->work.outputs) {
      if (output.place) {
        output.shape = results[i].shapes.at(output.name);
        output.place->size = element_count(output.shape) * size_of(*output.type);
      } else if (!output.name.empty()) {
        output.shape = results[i].tensors.at(output.name).shape();
        output.hold(results[i].tensors.at(output.name));
      }
    }
  }
}

void prepare_pictures(Job& job, const Description& description, std::int64_t most_pixels,
                      const std::optional<GpuDecoder>& decoder) {
  job.options = read_options(job.work.parameters);
  job.kind = fmt::format("{} {} {} {}", job.options.conf.value_or(-1), job.options.iou.value_or(-1), job.options.top,
                         job.options.tile.has_value());
  Payload& input = job.work.inputs[0];
  if (input.place) job.lease.grow(input.place->size);
  input.fetch();
  const std::vector<std::string_view> files = input.strings();
  std::int64_t pixels = 0;
  for (const std::string_view file : files) {
    const Size size = picture_size(as_bytes(file));
    pixels += std::int64_t{size.width} * size.height;
    if (pixels > most_pixels)
      refuse(Code::TooLarge, "with a picture of {}, the request is over the limit of {} pixels; shrink it, or raise {}",
             to_string(size), most_pixels, "--max-pixels");
    job.picture_sizes += ' ' + to_string(size);
  }
  const bool maps = description.task == "semantic" || description.task == "matte";
  job.lease.grow(pixels * (bytes_per_pixel(PixelFormat::Rgb) + (maps ? sizeof(float) : 0)));
  for (const std::string_view file : files)
    job.pictures.push_back(decoder ? decoder->decode(as_bytes(file)) : decode_on_cpu(file));
}

void run_pictures(const Model& model, std::span<Job* const> batch) {
  std::vector<PictureView> views;
  for (const Job* job : batch)
    for (const DecodedPicture& picture : job->pictures) views.push_back(picture.view);
  std::vector<Result> results = model.run(views, batch[0]->options);
  auto next = std::make_move_iterator(results.begin());
  for (Job* job : batch) {
    job->results.assign(next, next + job->rows);
    next += job->rows;
  }
}

void encode_results(Job& job) {
  const auto name = job.work.parameters.find("name");
  std::string elements;
  for (const Result& result : job.results)
    append_string(elements, cli::to_json(name == job.work.parameters.end() ? "" : name->second, result));
  Payload& output = job.work.outputs[0];
  output.shape = job.work.inputs[0].shape;
  output.place.reset();
  output.hold(std::move(elements));
}

}  // namespace lobula::serve
