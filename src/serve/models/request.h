// An inference and its answer, whichever protocol carries them.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "serve/models/regions.h"
#include "serve/models/signature.h"
#include "serve/models/statistics.h"

namespace lobula::serve {

/// Numbers and Booleans are held as their text.
using Parameters = std::map<std::string, std::string, std::less<>>;

/// A tensor on its way in or out. Its elements are in `bytes`, which need not be aligned, or else in `place`.
struct Payload {
  std::string name;
  Element type;
  Shape shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  ///< Of the bytes.
  std::optional<Place> place;
  Parameters parameters;

  std::size_t byte_size() const { return place ? place->size : bytes.size(); }
  void hold(std::string content);
  void hold(const Tensor& tensor);
  /// Brings the elements from shared memory into `bytes`.
  void fetch();
  /// The elements of BYTES. Throws unless they are as many as the shape says.
  std::vector<std::string_view> strings() const;
};

/// Adds one element of BYTES.
void append_string(std::string& elements, std::string_view text);

/// The elements of a shape that a client gave. Throws for a negative size, and past the limits.
std::int64_t count_elements(const Payload& tensor);

struct Request {
  struct Output {
    std::string name;
    Parameters parameters;
  };

  std::string model;
  std::string version;  ///< Empty for the latest.
  std::string id;
  Parameters parameters;
  std::vector<Payload> inputs;
  std::vector<Output> outputs;  ///< Empty for all.
  std::shared_ptr<std::atomic<bool>> cancelled;
  Clock::time_point arrival = Clock::now();
};

struct Response {
  std::string model;
  std::string version;
  std::string id;
  std::vector<Payload> outputs;  ///< Each has the parameters with which it was asked for.
  std::optional<Failure> failure;
  Phases phases;
};

/// Called once, on any thread. It must not throw, and should be quick.
using Done = std::function<void(Response)>;

/// Nothing if the parameter is absent. Throws if it has another kind of value.
std::optional<std::int64_t> count_parameter(const Parameters& parameters, std::string_view name);
std::optional<float> real_parameter(const Parameters& parameters, std::string_view name);
std::optional<bool> bool_parameter(const Parameters& parameters, std::string_view name);

}  // namespace lobula::serve
