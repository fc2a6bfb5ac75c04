#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

#include "lobula/error.h"

namespace lobula::service {

/// Why a request fails. Each protocol has its own number for each.
enum class Code : std::uint8_t {
  BadRequest,
  AlreadyExists,
  Unauthorised,
  Forbidden,
  NotFound,
  WrongMethod,
  TooSlow,
  TooLarge,
  Cancelled,
  Internal,
  Unsupported,
  Unavailable,
};

struct Failure {
  Code code = Code::Internal;
  std::string message;
};

class Refusal : public Error {
 public:
  Refusal(Code code, const std::string& message) : Error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

template <class... Arguments>
[[noreturn]] void refuse(Code code, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Refusal(code, fmt::vformat(message, fmt::make_format_args(arguments...)));
}

/// For a request, a flag or a configuration that is wrong.
template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Refusal(Code::BadRequest, fmt::vformat(message, fmt::make_format_args(arguments...)));
}

/// What the exception that is being handled means to a client.
inline Failure current_failure() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return {refusal.code(), refusal.what()};
  } catch (const InputError& error) {
    return {Code::BadRequest, error.what()};
  } catch (const ModelError& error) {  // Once a model is loaded, only a request's shapes can cause this.
    return {Code::BadRequest, error.what()};
  } catch (const std::bad_alloc&) {
    return {Code::Unavailable, "the server is out of memory; try again, or send a smaller request"};
  } catch (const std::exception& error) {
    return {Code::Internal, error.what()};
  }
}

}  // namespace lobula::service
