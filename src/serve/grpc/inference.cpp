#include "serve/grpc/inference.h"

#include <utility>

#include "serve/grpc/inference.pb.h"
#include "serve/shared.h"

namespace lobula::serve::rpc {
namespace {

using WireParameters = google::protobuf::RepeatedPtrField<wire::Parameter>;

std::string text_of(const wire::Parameter::Value& value) {
  switch (value.choice_case()) {
    case wire::Parameter::Value::kTruth: return value.truth() ? "true" : "false";
    case wire::Parameter::Value::kWhole: return std::to_string(value.whole());
    case wire::Parameter::Value::kCount: return std::to_string(value.count());
    case wire::Parameter::Value::kReal: return fmt::format("{}", value.real());
    default: return value.text();
  }
}

Parameters read_parameters(const WireParameters& given) {
  Parameters parameters;
  for (const wire::Parameter& parameter : given) parameters[parameter.key()] = text_of(parameter.value());
  return parameters;
}

template <class T, class Values>
std::string narrowed(const Values& values, const Payload& input) {
  std::string bytes;
  for (const auto value : values) {
    if (!std::in_range<T>(value))
      reject("the input '{}' is {}, which cannot hold {}", input.name, name_of(input.type), value);
    bytes += static_cast<char>(value);
  }
  return bytes;
}

void read_contents(const wire::Contents& contents, Payload& input) {
  const auto share = [&](const auto& values) { input.bytes = std::as_bytes(std::span(values.data(), values.size())); };
  if (!input.type) {
    std::string elements;
    for (const std::string& element : contents.strings()) append_string(elements, element);
    return input.hold(std::move(elements));
  }
  switch (*input.type) {
    case DataType::Float32: return share(contents.floats());
    case DataType::Float64: return share(contents.doubles());
    case DataType::Int64: return share(contents.int64s());
    case DataType::Int32: return share(contents.int32s());
    case DataType::Bool: return share(contents.truths());
    case DataType::Int8: return input.hold(narrowed<std::int8_t>(contents.int32s(), input));
    case DataType::UInt8: return input.hold(narrowed<std::uint8_t>(contents.uint32s(), input));
    default: reject("the input '{}' is FP16, which travels only in raw_input_contents", input.name);
  }
}

void write_outputs(const Response& response, wire::InferResponse& message) {
  for (const Payload& output : response.outputs) {
    wire::TensorMessage& tensor = *message.add_outputs();
    tensor.set_name(valid_utf8(output.name));
    tensor.set_datatype(std::string(name_of(output.type)));
    tensor.mutable_shape()->Add(output.shape.begin(), output.shape.end());
    // Clients find an output's bytes by its place in the list, so one in shared memory keeps an empty entry.
    message.add_raw_output_contents(std::string(as_text(output.bytes)));
  }
}

}  // namespace

void read_inference(std::span<const std::byte> bytes, Request& request) {
  const auto message = std::make_shared<wire::InferRequest>();
  if (!message->ParseFromArray(bytes.data(), bytes.size())) reject("the request is not a ModelInferRequest");
  request.model = message->model_name();
  request.version = message->model_version();
  request.id = message->id();
  request.parameters = read_parameters(message->parameters());
  for (const wire::InferRequest::Output& output : message->outputs())
    request.outputs.push_back({output.name(), read_parameters(output.parameters())});

  const auto& raw = message->raw_input_contents();
  int next_raw = 0;
  for (const wire::TensorMessage& tensor : message->inputs()) {
    Payload& input = request.inputs.emplace_back(Payload{.name = tensor.name(),
                                                         .type = parse_element(tensor.datatype()),
                                                         .shape = {tensor.shape().begin(), tensor.shape().end()},
                                                         .owner = message,
                                                         .parameters = read_parameters(tensor.parameters())});
    if (tensor.contents().ByteSizeLong() > 0 && !raw.empty())
      reject("the input '{}' has contents, but the request has raw_input_contents; use one way for all", input.name);
    if (input.parameters.contains("shared_memory_region")) continue;
    if (raw.empty()) {
      read_contents(tensor.contents(), input);
    } else if (next_raw++ < raw.size()) {
      input.bytes = as_bytes(raw[next_raw - 1]);
    }
  }
  if (next_raw != raw.size()) reject("{} inputs need raw_input_contents, but it has {} entries", next_raw, raw.size());
}

std::string write_inference(const Response& response, bool on_stream) {
  wire::StreamResponse wrapper;
  wire::InferResponse& message = *wrapper.mutable_infer_response();
  message.set_model_name(response.model);
  message.set_model_version(response.version);
  message.set_id(response.id);
  if (response.failure) {
    wrapper.set_error_message(valid_utf8(response.failure->message));
  } else {
    write_outputs(response, message);
  }
  if (!on_stream) return message.SerializeAsString();
  wire::Parameter& last = *message.add_parameters();
  last.set_key("triton_final_response");
  last.mutable_value()->set_truth(true);
  return wrapper.SerializeAsString();
}

}  // namespace lobula::serve::rpc
