#include "serve/http/inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "serve/json.h"
#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve::http {
namespace {

using Kind = Json::Kind;

constexpr std::string_view kBinary = "binary_data";

/// Calls `use` with a zero of the C++ type that holds an element. A Boolean is a byte.
template <class Use>
void with_type(DataType type, Use use) {
  switch (type) {
    case DataType::Float32: return use(float{});
    case DataType::Float16: return use(Half{});
    case DataType::Float64: return use(double{});
    case DataType::Int64: return use(std::int64_t{});
    case DataType::Int32: return use(std::int32_t{});
    case DataType::Int8: return use(std::int8_t{});
    default: return use(std::uint8_t{});
  }
}

template <class T, class Number>
T convert(Number number, const Payload& input) {
  if constexpr (std::is_integral_v<T>) {
    const bool whole = std::is_integral_v<Number> || (std::trunc(number) == number && std::abs(number) < 0x1p63);
    const auto value = whole ? static_cast<std::int64_t>(number) : 0;
    if (!whole || !std::in_range<T>(value) || (input.type == DataType::Bool && value > 1))
      reject("the input '{}' is {}, which cannot hold {}", input.name, name_of(input.type), number);
    return static_cast<T>(value);
  } else {
    return static_cast<T>(static_cast<std::conditional_t<std::is_same_v<T, double>, double, float>>(number));
  }
}

void read_data(const Json& data, Payload& input) {
  const std::size_t numbers = data.wholes.size() + data.reals.size();
  if (input.type ? !data.strings.empty() : numbers > 0)
    reject("the input '{}' is {}, but its data has {}", input.name, name_of(input.type),
           input.type ? "text" : "numbers");
  if (!input.type) return input.hold(data.strings);
  if (const std::size_t count = count_elements(input); numbers != count)
    reject("the input '{}' of shape {} needs {} elements, not {}", input.name, list_text(input.shape), count, numbers);
  Tensor tensor(*input.type, input.shape);
  with_type(*input.type, [&]<class T>(T /*zero*/) {
    auto* next = reinterpret_cast<T*>(tensor.bytes().data());
    for (const std::int64_t number : data.wholes) *next++ = convert<T>(number, input);
    for (const double number : data.reals) *next++ = convert<T>(number, input);
  });
  input.hold(tensor);
}

Parameters read_parameters(const Json& object) {
  Parameters parameters;
  if (const Json* given = object.find("parameters", Kind::Object))
    for (const Json& item : given->items)
      if (item.kind != Kind::Null) parameters[item.key] = item.text;
  return parameters;
}

/// `binary` is what is left of the bytes after the JSON.
Payload read_input(const Json& json, const std::shared_ptr<Request>& request, std::string_view& binary) {
  Payload input{.name = json.at("name", Kind::String).text,
                .type = parse_element(json.at("datatype", Kind::String).text),
                .parameters = read_parameters(json)};
  for (const Json& size : json.at("shape", Kind::Array).items)
    input.shape.push_back(size.count("each size of a shape"));
  const Json* data = json.find("data", Kind::Data);
  const std::optional<std::int64_t> size = count_parameter(input.parameters, "binary_data_size");
  if ((data != nullptr) + size.has_value() + input.parameters.contains("shared_memory_region") != 1)
    reject("the input '{}' needs just one of data, binary_data_size and shared_memory_region", input.name);
  if (data != nullptr) read_data(*data, input);
  if (!size) return input;
  if (*size > std::ssize(binary))
    reject("the input '{}' has a binary_data_size of {}, but {} bytes are left after Inference-Header-Content-Length",
           input.name, *size, binary.size());
  input.bytes = as_bytes(binary.substr(0, *size));
  input.owner = request;
  binary.remove_prefix(*size);
  return input;
}

/// A body with no JSON is the only input, with a batch of 1.
Payload read_bare_input(const std::shared_ptr<Request>& request, const Signature& signature) {
  if (signature.inputs.size() != 1)
    reject("a body with no JSON is one input, but the model has {}", signature.inputs.size());
  const Port& port = signature.inputs[0];
  Payload input{port.name, port.type, signature.full_shape(port), as_bytes(request->body), request};
  if (signature.max_batch > 0) input.shape[0] = 1;
  const auto open = std::ranges::find(input.shape, -1);
  if (std::ranges::count(input.shape, -1) > 1)
    reject("a body with no JSON cannot fill the shape {}, which has several open sizes", list_text(input.shape));
  if (open != input.shape.end()) {
    *open = 1;
    if (port.type)
      *open = request->body.size() / size_of(*port.type) / std::max<std::int64_t>(count_elements(input), 1);
  }
  if (!port.type) {
    std::string elements;
    append_string(elements, request->body);
    input.hold(std::move(elements));
  }
  return input;
}

template <class T>
void write_number(T value, std::string& text) {
  if constexpr (std::is_same_v<T, Half>) {
    write_number(static_cast<float>(value), text);
  } else if (std::isfinite(value)) {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  } else {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  }
}

/// Each element is followed by a comma.
void write_elements(const Payload& output, std::string& text) {
  if (!output.type) {
    for (const std::string_view element : output.strings()) text += json_string(element) + ',';
    return;
  }
  with_type(*output.type, [&]<class T>(T value) {
    for (std::size_t at = 0; at < output.bytes.size(); at += sizeof value) {
      std::memcpy(static_cast<void*>(&value), output.bytes.data() + at, sizeof value);
      if (output.type == DataType::Bool) {
        text += output.bytes[at] == std::byte{0} ? "false" : "true";
      } else {
        write_number(value, text);
      }
      text += ',';
    }
  });
}

void close_list(std::string& text) {
  if (text.ends_with(',')) text.pop_back();
  text += ']';
}

/// The value after `key=` in a header such as Content-Type, or "".
std::string_view attribute(std::string_view header, std::string_view key) {
  const std::size_t at = lower_case(header).find(key);
  if (at == std::string::npos) return "";
  header.remove_prefix(at + key.size());
  return header.starts_with('"') ? header.substr(1, header.find('"', 1) - 1)
                                 : header.substr(0, header.find_first_of(";\r"));
}

/// The one file of a multipart form. Its other fields become parameters.
std::string_view read_form(std::string_view body, std::string_view boundary, Parameters& parameters) {
  const std::string fence = fmt::format("\r\n--{}", boundary);
  std::optional<std::string_view> file;
  std::size_t at = body.find(fence.substr(2));
  for (int field = 0; at != std::string::npos; ++field) {
    const std::size_t content = body.find("\r\n\r\n", at);
    const std::size_t end = body.find(fence, content == std::string::npos ? content : content + 4);
    if (end == std::string::npos) break;
    if (field == limits::kFormFields)
      reject("the form has over {} fields; send the file and its parameters alone", limits::kFormFields);
    const std::string_view headers = body.substr(at, content - at);
    const std::string_view value = body.substr(content + 4, end - content - 4);
    if (attribute(headers, " filename=").empty()) {
      parameters.emplace(attribute(headers, " name="), value);
    } else {
      if (file) reject("the form has several files; send one in each request");
      file = value;
      parameters.emplace("name", attribute(headers, " filename="));
    }
    at = end + 2;
  }
  if (!file) reject("the form has no file; send one, as `curl -F image=@photo.jpg` does");
  return *file;
}

}  // namespace

serve::Request read_inference(const std::shared_ptr<Request>& request, const std::string& model,
                              const std::string& version, const std::function<Signature()>& signature) {
  serve::Request inference{model, version};
  const std::string_view length = request->header("inference-header-content-length");
  const std::size_t json_bytes =
      length.empty() ? request->body.size() : parse_number<std::size_t>(length).value_or(SIZE_MAX);
  if (json_bytes > request->body.size())
    reject("Inference-Header-Content-Length must be from 0 to the body's {} bytes, not {:.40}", request->body.size(),
           length);
  if (json_bytes == 0 && !length.empty()) {
    inference.inputs.push_back(read_bare_input(request, signature()));
    inference.parameters["binary_data_output"] = "true";
    return inference;
  }

  const Json json = parse_json(std::string_view(request->body).substr(0, json_bytes), request->lease);
  if (const Json* id = json.find("id", Kind::String)) inference.id = id->text;
  inference.parameters = read_parameters(json);
  std::string_view binary = std::string_view(request->body).substr(json_bytes);
  for (const Json& input : json.at("inputs", Kind::Array).items)
    inference.inputs.push_back(read_input(input, request, binary));
  if (!binary.empty()) reject("{} bytes follow the last input; correct each binary_data_size", binary.size());
  if (const Json* outputs = json.find("outputs", Kind::Array))
    for (const Json& output : outputs->items)
      inference.outputs.push_back({output.at("name", Kind::String).text, read_parameters(output)});
  return inference;
}

Response write_inference(serve::Response response, bool binary_by_default) {
  Response reply;
  std::string& text = reply.body;
  text = fmt::format(R"({{"model_name":{},"model_version":"{}",)", json_string(response.model), response.version);
  if (!response.id.empty()) text += fmt::format(R"("id":{},)", json_string(response.id));
  text += R"("outputs":[)";
  for (Payload& output : response.outputs) {
    text += fmt::format(R"({{"name":{},"datatype":"{}","shape":{},)", json_string(output.name), name_of(output.type),
                        list_text(output.shape));
    if (output.place) {
      text.pop_back();  // Triton's C++ client takes any output with parameters for a binary one.
    } else if (bool_parameter(output.parameters, kBinary).value_or(binary_by_default)) {
      text += fmt::format(R"("parameters":{{"binary_data_size":{}}})", output.bytes.size());
      reply.tail.push_back(output.bytes);
      reply.owners.push_back(std::move(output.owner));
    } else {
      text += R"("data":[)";
      write_elements(output, text);
      close_list(text);
    }
    text += "},";
  }
  close_list(text);
  text += '}';
  if (reply.tail.empty()) return reply;
  reply.type = "application/octet-stream";
  reply.headers.emplace_back("Inference-Header-Content-Length", std::to_string(text.size()));
  return reply;
}

serve::Request read_picture(const std::shared_ptr<Request>& request, const std::string& model,
                            const std::string& version) {
  serve::Request inference{model, version};
  const std::string_view target = request->target;
  for (const std::string_view item : split(target.substr(std::min(target.find('?'), target.size() - 1) + 1), '&')) {
    std::string text(item);
    std::ranges::replace(text, '+', ' ');
    const std::size_t equals = text.find('=');
    inference.parameters[text.substr(0, equals)] =
        equals == std::string::npos ? "true" : percent_decoded(text.substr(equals + 1));
  }
  inference.parameters.erase("");
  const std::string_view boundary = attribute(request->header("content-type"), "boundary=");
  const std::string_view file =
      boundary.empty() ? std::string_view(request->body) : read_form(request->body, boundary, inference.parameters);
  if (file.empty()) reject("the body is empty; send a JPEG, PNG or WebP file, as `curl --data-binary @photo.jpg` does");
  constexpr std::array kKnown{"conf", "iou", "top", "tile", "name", "priority", "timeout"};
  for (const auto& [key, value] : inference.parameters)
    if (std::ranges::count(kKnown, key) == 0)
      reject("there is no parameter '{:.40}'; use conf, iou, top, tile, name, priority or timeout", key);

  std::string elements;
  append_string(elements, file);
  std::exchange(request->body, {});
  inference.inputs.emplace_back(Payload{std::string(kPictureInput), kBytes, {1, 1}}).hold(std::move(elements));
  return inference;
}

Response write_results(const serve::Response& response) {
  if (response.outputs.size() != 1 || response.outputs[0].type)
    reject("'{}' gives tensors and not results; use /v2/models/NAME/infer", response.model);
  return {.body = fmt::format("{}\n", response.outputs[0].strings().at(0))};
}

}  // namespace lobula::serve::http
