// Where a program listens, and whom it lets in.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lobula::service {

struct Endpoint {
  int port = 0;  ///< 0 for any that is free.
  bool enabled = true;
  std::string address;                ///< As checked_address() gives it.
  std::filesystem::path certificate;  ///< With `key`, this turns TLS on. Both are PEM files.
  std::filesystem::path key;

  std::string with_port(int number) const {
    return (address.find(':') == std::string::npos ? address : '[' + address + ']') + ':' + std::to_string(number);
  }
};

/// An IP address to listen on, without brackets. Throws for any name but localhost.
std::string checked_address(std::string address);

/// From the file, or else from the variable LOBULA_TOKEN. "" if there is neither.
std::string read_token(const std::string& file);

/// The time taken tells nothing of the token.
bool is_token(std::string_view token, std::string_view given);
/// Whether the value of an Authorization header lets a client in. With no token, any does.
bool admits(std::string_view token, std::string_view authorization);

constexpr std::string_view kNeedsToken = "this server needs its token; send the header 'Authorization: Bearer TOKEN'";

}  // namespace lobula::service
