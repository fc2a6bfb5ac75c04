#pragma once

#include <stdexcept>

namespace lobula {

/// The base of everything Lobula throws. The message names the cause and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A model that cannot be read, or that asks for something Lobula does not do.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// A picture, a tensor or an option that cannot be used.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A device that is missing, lacks a library, or failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be opened, written or downloaded.
class FileError : public Error {
 public:
  using Error::Error;
};

}  // namespace lobula
