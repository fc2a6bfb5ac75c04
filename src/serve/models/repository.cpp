#include "serve/models/repository.h"

#include <algorithm>
#include <utility>

#include "serve/limits.h"
#include "serve/models/ensemble.h"
#include "serve/models/network_model.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

constexpr unsigned kLoadsAtOnce = 4;

[[noreturn]] void refuse_unknown(std::string_view name, std::string_view why) {
  refuse(Code::NotFound, "Request for unknown model: '{:.200}' {}", name, why);  // Clients look for these words.
}

/// Loading has logged why it failed.
template <class Load>
bool succeeds(Load load) {
  try {
    load();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool is_description(const std::filesystem::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".yaml" || extension == ".yml";
}

std::string fingerprint_of(const Location& location) {
  try {
    return location.conflict + fingerprint(location.path, true);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Repository::Repository(Resources& resources) : resources_(resources) {
  const Options& options = resources.options;
  const auto found = scan(options.repositories);
  for (const std::string& name : options.load_models) first_models_.insert(valid_utf8(name));
  if (first_models_.erase("*") != 0 || options.control != Control::Explicit)
    for (const auto& [name, location] : found) first_models_.insert(name);
  for (const std::string& name : first_models_) entries_[name].awaited = true;
  for (const std::filesystem::path& folder : options.repositories)
    if (!config_file({folder}, "").empty())
      log(Level::Warning, fmt::format("{} holds a config.pbtxt, so it seems to be one model's folder; give its parent "
                                      "as --model-repository",
                                      folder.string()));
  if (found.empty()) log(Level::Warning, "The repository is empty; put a model file in it, or NAME/1/model.onnx");
}

bool Repository::load_first_models() {
  std::atomic<bool> all = true;
  {
    Workers loaders(kLoadsAtOnce);
    for (const std::string& name : first_models_)
      loaders.post([&] {
        try {
          load(name);
        } catch (const std::exception& error) {
          all = false;
          const std::scoped_lock lock(mutex_);
          if (!std::exchange(entries_[name].awaited, false)) return;  // Otherwise it failed before it was found.
          entries_[name].failures[0] = error.what();
          log(Level::Error, error.what());
        }
      });
  }
  started_ = true;
  return all;
}

void Repository::poll() {
  std::map<std::string, Location> found;
  try {
    found = scan(resources_.options.repositories);
  } catch (const std::exception& error) {
    return log(Level::Error, error.what());
  }
  std::unique_lock lock(mutex_);
  const std::map<std::string, Entry> known = entries_;
  lock.unlock();

  bool changed = false;
  for (const auto& [name, entry] : known) {
    if (found.contains(name)) continue;
    unload(name);
    const std::scoped_lock again(mutex_);
    entries_.erase(name);
  }
  for (const auto& entry : found) {
    const auto old = known.find(entry.first);
    if (old != known.end() && old->second.fingerprint == fingerprint_of(entry.second)) continue;
    changed |= succeeds([&] { load(entry.first); });
  }
  for (const auto& entry : known)  // An ensemble may have lacked one of those.
    if (changed && !entry.second.failures.empty() && !is_ready(entry.first, "")) succeeds([&] { load(entry.first); });
}

Repository::Recipe Repository::read_recipe(const std::string& name, const Location& location,
                                           const std::optional<std::string>& config) const {
  if (!location.conflict.empty()) reject("{}", location.conflict);
  const std::filesystem::path file = config_file(location, resources_.options.config_name);
  const std::string text = config ? *config : file.empty() ? "" : read_text(file, limits::kControlBodyBytes);
  try {
    return {parse_settings(text, config ? Syntax::Json : Syntax::Text, name), text};
  } catch (const Error& error) {
    reject("{}: {}", config ? "the configuration" : file.string(), error.what());
  }
}

void Repository::load(const std::string& name, const std::optional<std::string>& config) {
  const auto found = scan(resources_.options.repositories);
  if (!found.contains(name)) refuse_unknown(name, "is not in the repository");
  // Before the ensemble is claimed, so that no two loads wait for each other. What fails here fails again below.
  succeeds([&] { load_steps(read_recipe(name, found.at(name), config).settings); });
  load_at(name, found.at(name), config);
}

void Repository::load_steps(const Settings& ensemble) {
  if (ensemble.steps.empty()) return;
  const auto found = scan(resources_.options.repositories);
  for (const Step& step : ensemble.steps) {
    if (is_ready(step.model, "") || !found.contains(step.model)) continue;
    if (read_recipe(step.model, found.at(step.model), {}).settings.steps.empty())
      load_at(step.model, found.at(step.model), {});
  }
}

void Repository::load_at(const std::string& name, const Location& location, const std::optional<std::string>& config) {
  const Entry old = claim(name);
  const std::string files = fingerprint_of(location);
  Entry entry;
  try {
    entry = load_versions(name, location, read_recipe(name, location, config), old);
  } catch (const std::exception& error) {
    entry.failures[0] = error.what();
  }
  entry.fingerprint = files;
  if (!entry.failures.empty()) entry.versions.insert(old.versions.begin(), old.versions.end());
  publish(name, entry);
  for (const auto& [version, why] : entry.failures)
    log(Level::Error,
        fmt::format("'{}'{} did not load: {}", name, version > 0 ? fmt::format(" version {}", version) : "", why));
  if (!entry.failures.empty()) reject("'{}' did not load: {}", name, entry.failures.rbegin()->second);
}

Repository::Entry Repository::load_versions(const std::string& name, const Location& location, const Recipe& recipe,
                                            const Entry& old) {
  Entry entry;
  const bool ensemble = !recipe.settings.steps.empty();
  for (const auto& [number, path] : choose_versions(location, recipe.settings)) {
    try {
      const std::string files = recipe.text + fingerprint(location.path, false) + fingerprint(path, true);
      const auto same = old.versions.find(number);
      const std::filesystem::path file = ensemble ? "" : model_file(path, recipe.settings);
      const bool names_other_files = ensemble || is_description(file);
      if (!names_other_files && same != old.versions.end() && same->second.fingerprint == files) {
        entry.versions.insert(*same);
        continue;
      }
      for (const std::string& setting : recipe.settings.ignored)
        log(Level::Warning, fmt::format("'{}': the setting {} has no effect here", name, setting));
      const auto model = open({name, number, location.path, file, recipe.settings});
      entry.versions[number] = {model, files};
      log(Level::Info, fmt::format("'{}' version {} is ready on {}", name, number, model->device()));
    } catch (const std::exception& error) {
      entry.failures[number] = error.what();
    }
  }
  return entry;
}

std::shared_ptr<ServedModel> Repository::open(Blueprint blueprint) {
  {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Statistics>& statistics = statistics_[{blueprint.name, blueprint.version}];
    if (!statistics) statistics = std::make_shared<Statistics>();
    blueprint.statistics = statistics;
  }
  const auto find_step = [this](const Step& step) {
    return find(step.model, step.version < 0 ? "" : std::to_string(step.version));
  };
  std::unique_ptr<ServedModel> model = blueprint.settings.steps.empty()
                                           ? load_network_model(std::move(blueprint), resources_)
                                           : load_ensemble(std::move(blueprint), resources_, find_step);
  return {model.release(), [this](ServedModel* unused) { reaper_.post([unused] { delete unused; }); }};
}

void Repository::unload(const std::string& name, bool with_steps) {
  if (const std::scoped_lock lock(mutex_); !entries_.contains(name)) return;
  const Entry old = claim(name);
  publish(name, {});
  if (!old.versions.empty()) log(Level::Info, fmt::format("'{}' is unloaded", name));
  if (!with_steps) return;
  for (const auto& [number, version] : old.versions)
    for (const Step& step : version.model->settings().steps) unload(step.model);
}

Repository::Entry Repository::claim(const std::string& name) {
  std::unique_lock lock(mutex_);
  published_.wait(lock, [&] { return !entries_[name].busy; });
  entries_[name].busy = true;
  return entries_[name];
}

void Repository::publish(const std::string& name, Entry entry) {
  const std::scoped_lock lock(mutex_);
  entries_[name] = std::move(entry);
  published_.notify_all();
}

std::shared_ptr<ServedModel> Repository::find(const std::string& name, const std::string& version) const {
  const auto number = parse_number<std::int64_t>(version);
  if (!version.empty() && !number) reject("a version is a whole number, not '{:.40}'", version);
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) refuse_unknown(name, "is not loaded; the page at / lists the models");
  const Entry& entry = found->second;
  const bool latest = number.value_or(-1) == -1;
  if (latest && !entry.versions.empty()) return entry.versions.rbegin()->second.model;
  if (!latest && entry.versions.contains(*number)) return entry.versions.at(*number).model;

  if (entry.versions.empty() && (entry.busy || entry.awaited))
    refuse(Code::Unavailable, "'{}' is still loading; try again", name);
  for (const auto& [failed, why] : entry.failures)
    if (latest || failed == *number || entry.versions.empty())
      refuse(Code::Unavailable, "'{}' is unavailable: {}", name, why);
  refuse_unknown(name, entry.versions.empty() ? "was unloaded" : fmt::format("has no version {} loaded", version));
}

std::vector<std::shared_ptr<ServedModel>> Repository::loaded(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<ServedModel>> models;
  for (const auto& [key, entry] : entries_)
    for (const auto& [number, version] : entry.versions)
      if (name.empty() || key == name) models.push_back(version.model);
  return models;
}

bool Repository::is_ready(const std::string& name, const std::string& version) const {
  try {
    return find(name, version)->problem().empty();
  } catch (const Refusal&) {
    return false;
  }
}

bool Repository::is_ready() const {
  if (!started_ || resources_.device_failed) return false;
  const auto models = loaded();
  const auto working = std::ranges::count_if(models, [](const auto& model) { return model->problem().empty(); });
  const std::scoped_lock lock(mutex_);
  const bool some_failed = working < std::ssize(models) || std::ranges::any_of(entries_, [](const auto& entry) {
                             return entry.second.versions.empty() && !entry.second.failures.empty();
                           });
  // A server that a controller loads must stay in reach of it.
  const bool of_use = working > 0 || resources_.options.control == Control::Explicit;
  return !some_failed || (of_use && !resources_.options.strict_readiness);
}

std::vector<Repository::Status> Repository::index() const {
  const auto found = scan(resources_.options.repositories);
  std::unique_lock lock(mutex_);
  std::map<std::string, Entry> entries = entries_;
  lock.unlock();
  for (const auto& [name, location] : found) entries.try_emplace(name);

  std::vector<Status> all;
  for (const auto& [name, entry] : entries) {
    for (const auto& [number, version] : entry.versions) {
      const std::string why = version.model->problem();
      all.push_back({name, std::to_string(number), why.empty() ? "READY" : "UNAVAILABLE", why, version.model});
    }
    if (entry.busy || entry.awaited) {
      all.push_back({name, "", "LOADING"});
      continue;
    }
    for (const auto& [number, why] : entry.failures)
      all.push_back({name, number > 0 ? std::to_string(number) : "", "UNAVAILABLE", valid_utf8(why)});
    if (entry.versions.empty() && entry.failures.empty() && found.contains(name))
      all.push_back({name, "", "UNAVAILABLE", "unloaded"});
  }
  return all;
}

void Repository::infer(Request request, Done done) const {
  std::shared_ptr<ServedModel> model;
  try {
    model = find(request.model, request.version);
  } catch (const std::exception&) {
    return done({.id = request.id, .failure = current_failure()});
  }
  model->infer(std::move(request), std::move(done));
}

}  // namespace lobula::serve
