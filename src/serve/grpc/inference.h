// Inferences in protobuf's encoding.
#pragma once

#include "serve/models/request.h"

namespace lobula::serve::rpc {

/// Fills the request as far as it can before it throws, so that an error can carry its id.
void read_inference(std::span<const std::byte> bytes, Request& request);

/// Only on a stream is a failure part of the message.
std::string write_inference(const Response& response, bool on_stream);

}  // namespace lobula::serve::rpc
