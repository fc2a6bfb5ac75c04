#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "serve/models/layout.h"
#include "serve/models/served_model.h"

namespace lobula::serve {

/// The models in the repositories' folders, and which of them are loaded. No load holds up a request.
class Repository {
 public:
  struct Status {
    std::string name;
    std::string version;  ///< Empty where the status is the whole model's.
    std::string state;    ///< READY, LOADING or UNAVAILABLE.
    std::string reason;
    std::shared_ptr<ServedModel> model;  ///< If it is loaded.
  };

  /// Throws if a folder cannot be read.
  explicit Repository(Resources& resources);

  /// Loads what the options ask for at the start, and says whether all of it loaded.
  bool load_first_models();
  /// Loads what has changed on disk, and unloads what has gone.
  void poll();
  /// If that fails, it throws, and the versions that were serving go on. `config` is JSON, in place of config.pbtxt.
  void load(const std::string& name, const std::optional<std::string>& config = {});
  void unload(const std::string& name, bool with_steps = false);

  /// An empty version is the latest. Throws if it is not loaded, saying why.
  std::shared_ptr<ServedModel> find(const std::string& name, const std::string& version) const;
  /// Every version, of every model if the name is empty.
  std::vector<std::shared_ptr<ServedModel>> loaded(const std::string& name = "") const;
  bool is_ready(const std::string& name, const std::string& version) const;
  bool is_ready() const;
  /// It reads the folders, to list what is not loaded too.
  std::vector<Status> index() const;

  /// Never throws.
  void infer(Request request, Done done) const;

 private:
  struct Version {
    std::shared_ptr<ServedModel> model;
    std::string fingerprint;
  };
  struct Entry {
    std::map<std::int64_t, Version> versions;
    std::map<std::int64_t, std::string> failures;  ///< Of the last load. Under 0 if it was no version's own.
    std::string fingerprint;                       ///< Of the files, at that load.
    bool busy = false;
    bool awaited = false;  ///< It is to be loaded at the start.
  };
  struct Recipe {
    Settings settings;
    std::string text;
  };

  Recipe read_recipe(const std::string& name, const Location& location, const std::optional<std::string>& config) const;
  void load_steps(const Settings& ensemble);
  void load_at(const std::string& name, const Location& location, const std::optional<std::string>& config);
  Entry load_versions(const std::string& name, const Location& location, const Recipe& recipe, const Entry& old);
  std::shared_ptr<ServedModel> open(Blueprint blueprint);
  /// Waits until no other thread changes the entry, which is then this thread's until `publish`.
  Entry claim(const std::string& name);
  void publish(const std::string& name, Entry entry);

  Resources& resources_;
  Workers reaper_{1};  ///< A model's last request ends on one of the model's own threads, which cannot destroy it.
  mutable std::mutex mutex_;
  std::condition_variable published_;
  std::map<std::string, Entry> entries_;
  std::map<std::pair<std::string, std::int64_t>, std::shared_ptr<Statistics>> statistics_;
  std::set<std::string> first_models_;
  std::atomic<bool> started_ = false;
};

}  // namespace lobula::serve
