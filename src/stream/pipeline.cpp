#include "stream/pipeline.h"

#include <algorithm>

#include "stream/analytics/analytics.h"
#include "stream/analytics/load_model.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

constexpr int kQueuedFrames = 4;  // Of each source.
constexpr int kLargestUsualBatch = 32;

Model load(const Settings& settings) {
  ModelOptions options = settings.model.options;
  options.max_batch = std::max(options.max_batch, settings.batch);
  return load_model(settings.model, options);
}

/// A CPU gains little from a batch. On a GPU a camera brings one frame at a time, and a file as many as may wait.
int batch_for(const Settings& settings, const Model& model) {
  if (settings.batch > 0) return settings.batch;
  if (!model.device().id.starts_with("cuda")) return 1;
  int frames = settings.sources.empty() ? kQueuedFrames : 0;
  for (const SourceSettings& source : settings.sources) frames += is_live(source).value_or(true) ? 1 : kQueuedFrames;
  return std::min(frames, kLargestUsualBatch);
}

void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (name.size() > kLongestName || !std::ranges::all_of(name, is_plain))
    throw InputError(fmt::format("a source's name takes up to {} letters, digits, '-' and '_'", kLongestName));
}

void check_source_count(std::size_t count) {
  if (count > kMostSources)
    throw InputError(
        fmt::format("{} sources are over the limit of {}; share them among several processes", count, kMostSources));
}

}  // namespace

struct Pipeline::Inference {
  explicit Inference(const Settings& settings)
      : model(load(settings)), batch(batch_for(settings, model)), analytics(settings, model.description()) {
    // A smaller batch is padded to one of these, so that no frame waits for the compiler.
    for (const int size : {1, batch >= 16 ? batch / 4 : 1, batch}) model.prepare(size);
    const DeviceInfo& device = model.device();
    say(Level::Info, "{} runs on {} in {}, up to {} at once{}{}", settings.model.source, device.name,
        to_string(device.precision), batch, device.reason.empty() ? "" : ": ", device.reason);
    loaded_at = steady_seconds();
  }

  Model model;
  int batch;
  Analytics analytics;
  double loaded_at = 0;
};

/// What the pipeline's thread keeps for one source.
struct Pipeline::Lane {
  SourceSettings settings;
  std::unique_ptr<Analysis> analysis;
  double analysis_of = 0;  ///< The loaded_at of the Inference that made it.
  std::int64_t taken = 0;
  bool has_ended = false;
  std::atomic<std::int64_t> dropped = 0;
  std::atomic<std::int64_t> analysed = 0;
  std::atomic<std::int64_t> inferred = 0;
};

Pipeline::Pipeline(const Settings& settings)
    : settings_(settings),
      inbox_(std::max<std::size_t>(kQueuedFrames, settings.batch / std::max<std::size_t>(settings.sources.size(), 1))),
      videos_(settings, [this](Event event) { raise(std::move(event)); }) {
  check_source_count(settings.sources.size());
  for (const SourceSettings& source : settings.sources) check_source(source);
  inference_ = std::make_shared<Inference>(settings);
  videos_.check_classes(inference_->model.description());
}

void Pipeline::start() {
  for (const SourceSettings& source : settings_.sources) open_source(source);
  starting_.unlock();
  if (settings_.rtsp && settings_.rtsp->started) start_rtsp();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

bool Pipeline::finish() {
  {
    const std::unique_lock changing = starting_ ? std::move(starting_) : std::unique_lock(changing_);
    if (std::exchange(finished_, true)) return !failed_;
  }
  for (const Input& input : inputs_) {
    input.source->stop();
    inbox_.close(input.lane->settings.name);
  }
  thread_ = {};
  if (!videos_.close()) failed_ = true;
  for (const Input& input : inputs_) {
    input.source->join();
    if (input.source->status().state == SourceStatus::State::Failed) failed_ = true;
  }
  announce_raised();
  return !failed_;
}

void Pipeline::run(const std::stop_token& stop) {
  constexpr double kPulse = 0.05;
  try {
    while (!stop.stop_requested() && !videos_.is_dismissed()) {
      std::unique_lock lock(mutex_);
      const int batch = inference_->batch;
      lock.unlock();
      const bool last_call = sources_are_done();
      std::vector<Job> jobs = inbox_.take(batch, last_call ? 0 : kPulse);
      announce_raised();
      if (last_call && jobs.empty()) break;
      process(std::move(jobs));
      close_ended_videos();
    }
  } catch (const std::exception& error) {
    say(Level::Error, "{}", error.what());
    failed_ = true;
  }
  ended_ = true;
}

bool Pipeline::sources_are_done() const {
  const std::scoped_lock lock(mutex_);
  return !sources_have_changed_ && !inputs_.empty() &&
         std::ranges::all_of(inputs_, [](const Input& input) { return input.source->is_done(); });
}

void Pipeline::close_ended_videos() {
  std::vector<std::string> ended;
  std::unique_lock lock(mutex_);
  for (const auto& [lane, source] : inputs_) {
    if (lane->has_ended || !source->is_done() || lane->analysed + lane->dropped < source->status().decoded) continue;
    lane->has_ended = true;
    ended.push_back(lane->settings.name);
  }
  lock.unlock();
  for (const std::string& name : ended) videos_.end(name);
}

void Pipeline::process(std::vector<Job> jobs) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Inference> inference = inference_;
  lock.unlock();

  std::vector<PictureView> pictures;
  for (auto& [lane, frame] : jobs) {
    frame.inferred = lane->taken++ % (std::int64_t{settings_.skip} + 1) == 0;
    if (frame.inferred) pictures.push_back(frame.picture);
  }
  std::vector<Result> results;
  if (!pictures.empty()) results = inference->model.run(pictures, inference->analytics.run_options());

  auto result = results.begin();
  for (auto& [lane, frame] : jobs) {
    frame.result = frame.inferred ? std::move(*result++) : Result{frame.picture.width, frame.picture.height};
    if (std::exchange(lane->analysis_of, inference->loaded_at) != inference->loaded_at)
      lane->analysis = inference->analytics.for_source(lane->settings);
    lane->analysis->analyse(frame);
    ++lane->analysed;
    lane->inferred += frame.inferred ? 1 : 0;
    frames_.send(frame);
    videos_.show(frame);
    for (const Event& event : frame.events) announce(event);
  }
}

void Pipeline::announce(const Event& event) {
  if (event.alert) {
    keep_clip(event.source);
    keep_chunks(event.source);
  }
  events_.send(event);
}

void Pipeline::announce_raised() {
  std::unique_lock lock(mutex_);
  const std::vector<Event> raised = std::exchange(raised_, {});
  lock.unlock();
  for (const Event& event : raised) announce(event);
}

void Pipeline::raise(Event event) {
  const std::scoped_lock lock(mutex_);
  raised_.push_back(std::move(event));
  inbox_.wake();
}

std::shared_ptr<void> Pipeline::observe(Observer observer) {
  return std::make_shared<std::array<std::shared_ptr<void>, 2>>(
      std::array{observer.on_frame ? frames_.listen(std::move(observer.on_frame)) : nullptr,
                 observer.on_event ? events_.listen(std::move(observer.on_event)) : nullptr});
}

Status Pipeline::status() const {
  Status status;
  videos_.report(status);
  if (http_port_ != 0) status.http_port = http_port_;
  const std::scoped_lock lock(mutex_);
  status.inference_runtime = steady_seconds() - inference_->loaded_at;
  for (const auto& [lane, source] : inputs_) {
    SourceStatus& one = status.sources.emplace_back(source->status());
    one.dropped = lane->dropped;
    one.analysed = lane->analysed;
    one.inferred = lane->inferred;
  }
  return status;
}

void Pipeline::restart_inference() {
  std::shared_ptr<const Inference> fresh = std::make_shared<Inference>(settings_);
  const std::scoped_lock lock(mutex_);
  inference_.swap(fresh);
}

std::string Pipeline::add_source(SourceSettings source) {
  const std::scoped_lock changing(changing_);
  if (finished_) throw Error("the pipeline has stopped");
  std::string name = open_source(std::move(source));
  sources_have_changed_ = true;
  return name;
}

std::string Pipeline::open_source(SourceSettings source) {
  check_source_count(inputs_.size() + 1);
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(inputs_, [&](const Input& input) { return input.lane->settings.name == name; });
  };
  for (std::size_t place = inputs_.size(); source.name.empty(); ++place)
    if (!is_taken(std::to_string(place))) source.name = std::to_string(place);
  check_name(source.name);
  if (is_taken(source.name)) throw InputError(fmt::format("there is a source named '{}' already", source.name));
  check_source(source);

  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Inference> inference = inference_;
  lock.unlock();
  const auto lane = std::make_shared<Lane>(source, inference->analytics.for_source(source), inference->loaded_at);
  videos_.add(source);
  inbox_.open(source.name);
  const auto queue = [this, lane](Frame frame) {
    const bool live = frame.live;
    if (inbox_.put(lane->settings.name, {lane, std::move(frame)}, live)) ++lane->dropped;
  };
  auto reader = std::make_unique<Source>(source, decoding_for(settings_.decoder, inference->model.device().id),
                                         Source::Outlets{queue, [this](Event event) { raise(std::move(event)); }});
  lock.lock();
  inputs_.push_back({lane, std::move(reader)});
  return source.name;
}

bool Pipeline::remove_source(const std::string& name) {
  const std::scoped_lock changing(changing_);
  const auto place = std::ranges::find(inputs_, name, [](const Input& input) { return input.lane->settings.name; });
  if (finished_ || place == inputs_.end()) return false;
  sources_have_changed_ = true;
  std::unique_lock lock(mutex_);
  const Input removed = std::move(*place);
  inputs_.erase(place);
  lock.unlock();
  removed.source->stop();
  inbox_.close(name);
  videos_.remove(name);
  say(Level::Info, "Source {} is removed", name);
  return true;
}

}  // namespace lobula::stream
