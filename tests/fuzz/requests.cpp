// A request is read, checked against a model's signature, and answered.
#include <cstdlib>

#include "serve/grpc/inference.h"
#include "serve/http/inference.h"
#include "serve/models/served_model.h"
#include "targets.h"

namespace lobula::fuzz {
namespace {

using namespace serve;

/// Gives back its input: "x" of any one type as "y", or pictures as their results.
class Echo : public ServedModel {
 public:
  Echo(Resources& resources, Element type)
      : ServedModel({.name = "echo", .statistics = std::make_shared<Statistics>()}, resources) {
    signatures_ = {{4, {{"x", type, {-1, 2}}}, {{.name = "y", .type = type, .dims = {-1, 2}, .labels = {"a", "b"}}}},
                   picture_signature(4)};
  }
  std::string device() const override { return "none"; }
  std::string problem() const override { return ""; }

 private:
  void start(Work work, Finished finished) override {
    const Payload& input = work.inputs[0];
    if (!input.type) input.strings();
    Payload& output = work.outputs[0];
    output = {output.name, input.type, input.shape, input.bytes, input.owner};
    finished(work);
  }
};

Resources& resources() {
  static const Options kOptions;
  static Resources only(kOptions);
  return only;
}

Response answer(Request request) {
  const Element type = request.inputs.empty() ? kBytes : request.inputs[0].type;
  Response response;
  std::make_shared<Echo>(resources(), type.value_or(DataType::Float32))->infer(std::move(request), [&](Response given) {
    response = std::move(given);
  });
  if (response.failure && response.failure->code == Code::Internal) std::abort();
  return response;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace

void server_config(std::string_view bytes) {
  with_parameters({}, parse_settings(std::string(bytes), bytes.starts_with('{') ? Syntax::Json : Syntax::Text, "echo"));
}

void http(std::string_view bytes) {
  const auto request = std::make_shared<serve::http::Request>(resources().budget);
  request->target = '/' + std::string(take_line(bytes));
  for (std::string_view line; !(line = take_line(bytes)).empty();)
    request->headers.emplace_back(line.substr(0, line.find(':')), trimmed(line.substr(line.find(':') + 1)));
  request->body = bytes;
  service::http::require_token(*request, request->header("token"));
  service::http::decompress(*request, 1 << 20);

  const bool picture = service::http::path_of(*request).ends_with("predict");
  const auto signature = [] { return Echo(resources(), DataType::Float32).signature(); };
  Response result = answer(picture ? serve::http::read_picture(request, "echo", "")
                                   : serve::http::read_inference(request, "echo", "", signature));
  serve::http::Response response = result.failure ? serve::http::error_response(*result.failure)
                                   : picture      ? serve::http::write_results(result)
                                                  : serve::http::write_inference(std::move(result), false);
  service::http::compress(response, request->header("accept-encoding"));
}

void grpc(std::string_view bytes) {
  Request request;
  rpc::read_inference(as_bytes(bytes), request);
  rpc::write_inference(answer(std::move(request)), true);
}

}  // namespace lobula::fuzz
