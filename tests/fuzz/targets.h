// Each target gives some bytes to one parser. It may throw lobula::Error; anything else that goes wrong is a finding.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

namespace lobula::fuzz {

inline std::string saved(const std::string& name, std::string_view bytes) {
  std::ofstream(name, std::ios::binary) << bytes;
  return name;
}

void onnx(std::string_view bytes);
/// A cfg, and after a zero byte, if there is one, its weights.
void darknet(std::string_view bytes);
/// Likewise a prototxt and its caffemodel.
void caffe(std::string_view bytes);
void engine_file(std::string_view bytes);
void description(std::string_view bytes);

/// Any that `lobula stream` reads, and after a zero byte the file `other`, which it may name. A last space stands for
/// a model and a source on the command line.
void pipeline_config(std::string_view bytes);

/// A config.pbtxt, or its JSON.
void server_config(std::string_view bytes);
/// A line with the path and the query, lines of `name: value`, an empty line, and the body.
void http(std::string_view bytes);
/// A ModelInferRequest.
void grpc(std::string_view bytes);

}  // namespace lobula::fuzz
