#include "serve/management_json.h"

#include "serve/shared.h"

namespace lobula::serve {
namespace {

namespace protobuf = google::protobuf;
using Kind = Json::Kind;

std::int64_t count_in(const Arguments& given, std::string_view key) {
  return given.body.at(key, Kind::Number).count(key);
}

/// `i` is the place in a repeated field.
std::string value_json(const protobuf::Message& message, const protobuf::FieldDescriptor* field, int i) {
  using Field = protobuf::FieldDescriptor;
  const protobuf::Reflection& values = *message.GetReflection();
  const bool many = field->is_repeated();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return message_json(many ? values.GetRepeatedMessage(message, field, i) : values.GetMessage(message, field));
    case Field::CPPTYPE_STRING:
      return json_string(many ? values.GetRepeatedString(message, field, i) : values.GetString(message, field));
    case Field::CPPTYPE_INT32:
      return std::to_string(many ? values.GetRepeatedInt32(message, field, i) : values.GetInt32(message, field));
    case Field::CPPTYPE_INT64:
      return std::to_string(many ? values.GetRepeatedInt64(message, field, i) : values.GetInt64(message, field));
    case Field::CPPTYPE_UINT32: return std::to_string(values.GetUInt32(message, field));
    case Field::CPPTYPE_UINT64: return std::to_string(values.GetUInt64(message, field));
    case Field::CPPTYPE_ENUM: return json_string(values.GetEnum(message, field)->name());
    default: return values.GetBool(message, field) ? "true" : "false";
  }
}

std::string field_json(const protobuf::Message& message, const protobuf::FieldDescriptor* field,
                       bool with_keys = true) {
  if (!field->is_repeated()) return value_json(message, field, 0);
  const bool object = field->is_map() && with_keys;
  std::string text = object ? "{" : "[";
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    if (i > 0) text += ',';
    if (!field->is_map()) {
      text += value_json(message, field, i);
      continue;
    }
    const protobuf::Message& entry = message.GetReflection()->GetRepeatedMessage(message, field, i);
    const std::string key = value_json(entry, field->message_type()->field(0), 0);
    if (object) text += (key.starts_with('"') ? key : json_string(key)) + ':';
    text += value_json(entry, field->message_type()->field(1), 0);
  }
  return text + (object ? '}' : ']');
}

}  // namespace

void read(const Arguments& /*given*/, wire::Empty& /*request*/) {}

void read(const Arguments& given, wire::Name& request) {
  request.set_name(given.name);
  request.set_version(given.version);
}

void read(const Arguments& given, wire::IndexRequest& request) {
  const Json* ready = given.body.find("ready", Kind::Bool);
  request.set_ready(ready != nullptr && ready->text == "true");
}

void read(const Arguments& given, wire::ControlRequest& request) {
  request.set_name(given.name);
  const Json* parameters = given.body.find("parameters", Kind::Object);
  if (parameters == nullptr) return;
  parameters->find("config", Kind::String);  // It is JSON within a string, and this refuses anything else.
  for (const Json& item : parameters->items) {
    wire::ControlRequest::Parameter& parameter = *request.add_parameters();
    parameter.set_key(item.key);
    parameter.mutable_value()->set_text(item.text);
    parameter.mutable_value()->set_truth(item.text == "true");
  }
}

void read(const Arguments& given, wire::SystemRegion& request) {
  request.set_name(given.name);
  request.set_key(given.body.at("key", Kind::String).text);
  request.set_offset(given.body.find("offset", Kind::Number) != nullptr ? count_in(given, "offset") : 0);
  request.set_byte_size(count_in(given, "byte_size"));
}

void read(const Arguments& given, wire::CudaRegistration& request) {
  request.set_name(given.name);
  request.set_raw_handle(base64_decoded(given.body.at("raw_handle", Kind::Object).at("b64", Kind::String).text));
  request.set_device_id(count_in(given, "device_id"));
  request.set_byte_size(count_in(given, "byte_size"));
}

std::string message_json(const protobuf::Message& message) {
  std::string text = "{";
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const protobuf::FieldDescriptor* field = message.GetDescriptor()->field(i);
    const bool optional = field->containing_oneof() != nullptr || field->message_type() != nullptr;
    if (optional && !field->is_repeated() && !message.GetReflection()->HasField(message, field)) continue;
    text += fmt::format("{}\"{}\":{}", text.size() > 1 ? "," : "", field->name(), field_json(message, field));
  }
  return text + '}';
}

std::string only_field_json(const protobuf::Message& message) {
  return field_json(message, message.GetDescriptor()->field(0), /*with_keys=*/false);
}

}  // namespace lobula::serve
