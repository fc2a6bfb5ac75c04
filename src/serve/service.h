#pragma once

#include "serve/models/repository.h"

namespace lobula::serve {

/// What the protocols serve.
struct Service {
  explicit Service(const Options& given) : options(given), resources(given), repository(resources) {}

  /// Only a new process gets a failed GPU back, so its supervisor must learn of that.
  bool is_live() const { return !resources.device_failed; }
  bool is_ready() const { return !draining && repository.is_ready(); }

  bool admits(std::string_view authorization) const { return service::admits(options.token, authorization); }

  const Options& options;
  Resources resources;
  Repository repository;
  Workers loaders{4};  ///< For calls that load and unload, which may take minutes.
  std::atomic<bool> draining = false;
};

}  // namespace lobula::serve
