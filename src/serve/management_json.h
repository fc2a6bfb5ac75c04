// The management calls' messages, from and to the JSON of the HTTP routes.
#pragma once

#include "serve/json.h"
#include "serve/management.pb.h"

namespace lobula::serve {

/// What a route's path and body hold.
struct Arguments {
  const std::string& name;
  const std::string& version;
  const Json& body;
};

void read(const Arguments& given, wire::Empty& request);
void read(const Arguments& given, wire::Name& request);
void read(const Arguments& given, wire::IndexRequest& request);
void read(const Arguments& given, wire::ControlRequest& request);
void read(const Arguments& given, wire::SystemRegion& request);
void read(const Arguments& given, wire::CudaRegistration& request);

/// Protobuf's own JSON has 64-bit numbers in quotes, which Triton's clients cannot read.
std::string message_json(const google::protobuf::Message& message);
/// Its first field alone. A map becomes the list of its values.
std::string only_field_json(const google::protobuf::Message& message);

}  // namespace lobula::serve
