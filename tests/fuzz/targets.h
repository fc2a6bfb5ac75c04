// Each target gives some bytes to one parser. It may throw lobula::Error; anything else that goes wrong is a finding.
#pragma once

#include <string_view>

namespace lobula::fuzz {

void onnx(std::string_view bytes);
/// A cfg, and after a zero byte, if there is one, its weights.
void darknet(std::string_view bytes);
/// Likewise a prototxt and its caffemodel.
void caffe(std::string_view bytes);
void engine_file(std::string_view bytes);
void description(std::string_view bytes);

/// A config.pbtxt, or its JSON.
void server_config(std::string_view bytes);
/// A line with the path and the query, lines of `name: value`, an empty line, and the body.
void http(std::string_view bytes);
/// A ModelInferRequest.
void grpc(std::string_view bytes);

}  // namespace lobula::fuzz
