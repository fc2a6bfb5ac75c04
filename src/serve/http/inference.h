// Inferences as HTTP carries them: JSON, with or without binary tensors after it, or a picture file.
#pragma once

#include "serve/http/shared.h"
#include "serve/models/request.h"

namespace lobula::serve::http {

/// For /v2/models/NAME/infer. The tensors that it gives share the body. Only a body with no JSON needs the signature.
serve::Request read_inference(const std::shared_ptr<Request>& request, const std::string& model,
                              const std::string& version, const std::function<Signature()>& signature);
Response write_inference(serve::Response response, bool binary_by_default);

/// For /v1/models/NAME/predict. The body is the file, or a form that holds it.
serve::Request read_picture(const std::shared_ptr<Request>& request, const std::string& model,
                            const std::string& version);
Response write_results(const serve::Response& response);

}  // namespace lobula::serve::http
