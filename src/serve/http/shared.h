// The HTTP server's own names, which must hide those of an inference's request and response.
#pragma once

#include "service/http/server.h"

namespace lobula::serve::http {

using service::http::error_response;
using service::http::Handler;
using service::http::Reply;
using service::http::Request;
using service::http::Response;
using service::http::Server;
using service::http::ServerOptions;

}  // namespace lobula::serve::http
