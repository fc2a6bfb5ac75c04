#pragma once

#include <filesystem>
#include <memory>

#include "base/cores.h"
#include "lobula/description.h"
#include "serve/models/request.h"
#include "serve/models/settings.h"
#include "serve/options.h"
#include "serve/shared.h"

namespace lobula::serve {

/// What all models share.
struct Resources {
  explicit Resources(const Options& given)
      : options(given),
        budget(given.max_request_memory, ", or raise --max-request-memory"),
        regions(given.shared_memory),
        workers(usable_cores()) {}

  const Options& options;
  Budget budget;
  Regions regions;
  Workers workers;  ///< For decoding and encoding.
  std::atomic<bool> device_failed = false;
};

/// One version of a model, as a repository knows it before it is loaded.
struct Blueprint {
  std::string name;
  std::int64_t version = 1;
  std::filesystem::path folder;  ///< Where its label files are.
  std::filesystem::path file;
  Settings settings;
  std::shared_ptr<Statistics> statistics;
};

/// A request that fits a model's signature.
struct Work {
  const Signature* signature = nullptr;
  int rows = 1;
  std::vector<Payload> inputs;  ///< One for each port, with the network's shape.
  /// One for each port. Those that are wanted come with a name, and the model gives them the network's shape and
  /// their elements. One that comes with a `place` keeps it only if the model has written there.
  std::vector<Payload> outputs;
  Parameters parameters;
  std::shared_ptr<std::atomic<bool>> cancelled;

  std::optional<Failure> failure;
  Phases phases;
};

/// One loaded version. Each request holds it, so unloading drops none.
class ServedModel : public std::enable_shared_from_this<ServedModel> {
 public:
  ServedModel(const ServedModel&) = delete;
  ServedModel& operator=(const ServedModel&) = delete;
  virtual ~ServedModel() = default;

  const std::string& name() const { return blueprint_.name; }
  std::int64_t version() const { return blueprint_.version; }
  /// With what the model and the server decided in place of what was left out.
  const Settings& settings() const { return blueprint_.settings; }
  Statistics& statistics() const { return *blueprint_.statistics; }

  /// The one that metadata shows.
  const Signature& signature() const { return signatures_.front(); }
  /// Null if it has none of that kind.
  const Signature* find_signature(bool pictures) const;
  /// Null for an ensemble.
  virtual const Description* description() const { return nullptr; }
  /// For people, such as "cpu (AVX2, 8 threads) in fp32".
  virtual std::string device() const = 0;
  /// Why it cannot answer now, or "".
  virtual std::string problem() const = 0;

  /// Never throws.
  void infer(Request request, Done done);

 protected:
  using Finished = std::function<void(Work&)>;

  ServedModel(Blueprint blueprint, Resources& resources) : blueprint_(std::move(blueprint)), resources_(resources) {}

  /// Either throws, or calls `finished` once.
  virtual void start(Work work, Finished finished) = 0;

  Blueprint blueprint_;
  Resources& resources_;
  std::vector<Signature> signatures_;

 private:
  const Signature& choose_signature(const Request& request) const;
};

}  // namespace lobula::serve
