#include "serve/models/network_model.h"

#include <algorithm>
#include <list>
#include <set>

#include "serve/models/job.h"
#include "serve/models/network_signature.h"
#include "serve/models/placement.h"
#include "serve/models/ports.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

/// The powers of two, with the largest and the preferred.
std::vector<int> batch_sizes(int most, const std::vector<int>& preferred) {
  std::set<int> sizes{std::max(most, 1)};
  for (int size = 1; size < most; size *= 2) sizes.insert(size);
  for (const int size : preferred) {
    if (size < 1 || size > most)
      reject("preferred_batch_size must be from 1 to max_batch_size, {}, not {}", most, size);
    sizes.insert(size);
  }
  return {sizes.begin(), sizes.end()};
}

std::vector<Job*> jobs_of(const Scheduler::Batch& batch) {
  std::vector<Job*> jobs;
  for (const auto& job : batch) jobs.push_back(static_cast<Job*>(job.get()));
  return jobs;
}

int rows_of(std::span<Job* const> batch) {
  int rows = 0;
  for (const Job* job : batch) rows += job->rows;
  return rows;
}

/// The model on one device.
struct Replica {
  Replica(const std::filesystem::path& file, const ModelOptions& options, int number)
      : model(file.string(), options), gpu(number) {
    if (gpu >= 0) probe = GpuMemory(gpu, 1);
  }

  Model model;
  int gpu;
  std::optional<GpuDecoder> decoder;
  GpuMemory probe;  ///< After a fatal error every call fails, even a copy to this. After lack of memory, not.
  std::atomic<bool> failed = false;
  std::mutex mutex;
  std::list<std::string> recent_pictures;  ///< Batches that ran lately, where pictures' sizes decide the plan.
};

class NetworkModel : public ServedModel {
 public:
  NetworkModel(Blueprint blueprint, Resources& resources) : ServedModel(std::move(blueprint), resources) {
    Settings& settings = blueprint_.settings;
    const int most =
        settings.max_batch.value_or(0) > 0 ? *settings.max_batch : std::max(resources.options.default_max_batch, 1);
    const std::vector<int> sizes = batch_sizes(most, settings.batching.preferred);
    const std::vector<std::size_t> instances = open_replicas(most);
    make_signatures(most);
    if (find_signature(true) != nullptr && resources.options.gpu_decode) open_decoders();
    for (const Replica& replica : replicas_) compile(replica.model, sizes);
    if (const std::string metadata = ultralytics_metadata(*description()); !metadata.empty())
      settings.parameters.emplace("metadata", metadata);
    scheduler_.emplace(settings.batching, resources.options.max_queue_size, instances, sizes, statistics(),
                       Scheduler::Executor{std::bind_front(&NetworkModel::is_compiled, this),
                                           std::bind_front(&NetworkModel::run, this), &NetworkModel::fail});
  }

  const Description* description() const override { return &replicas_[0].model.description(); }

  std::string device() const override {
    std::string text;
    for (const Replica& replica : replicas_)
      text += fmt::format("{}{} in {}{}", text.empty() ? "" : ", and ", replica.model.device().name,
                          to_string(replica.model.device().precision), replica.decoder ? " with nvJPEG" : "");
    return text;
  }

  std::string problem() const override {
    for (const Replica& replica : replicas_)
      if (replica.failed) return fmt::format("GPU {} has failed; restart the server", replica.gpu);
    return "";
  }

 private:
  /// Gives the replica of each instance.
  std::vector<std::size_t> open_replicas(int most) {
    Settings& settings = blueprint_.settings;
    ModelOptions options = with_parameters(resources_.options.model, settings);
    if (!options.labels.empty()) options.labels = blueprint_.folder / options.labels;
    options.max_batch = most;
    options.notice = [name = name()](std::string_view text) {
      log(Level::Warning, fmt::format("'{}': {}", name, text));
    };
    std::vector<std::size_t> instances;
    const std::vector<Placement> placements = place_instances(std::exchange(settings.instances, {}), options.device);
    for (const Placement& placement : placements) {
      options.device = placement.device();
      instances.insert(instances.end(), placement.count, replicas_.size());
      replicas_.emplace_back(blueprint_.file, options, placement.gpu);
      settings.instances.push_back(placement.gpu < 0
                                       ? InstanceGroup{InstanceGroup::Kind::Cpu, placement.count}
                                       : InstanceGroup{InstanceGroup::Kind::Gpu, placement.count, {placement.gpu}});
    }
    return instances;
  }

  void open_decoders() {
    for (std::size_t i = 0; i < replicas_.size(); ++i) {
      if (replicas_[i].gpu < 0) continue;
      try {
        replicas_[i].decoder.emplace(replicas_[i].gpu);
        decoding_.push_back(i);
      } catch (const DeviceError& error) {
        log(Level::Info, fmt::format("'{}' decodes JPEGs on the CPU: {}", name(), error.what()));
      }
    }
  }

  bool is_only_for(std::string_view signature) const {
    return settings().parameters.contains("signature") && settings().parameters.at("signature") == signature;
  }

  void make_signatures(int most) {
    if (is_only_for("pictures")) {
      if (!description()->head) reject("it cannot run on pictures: {}", description()->why_no_head);
      Signature whole = picture_signature(0);
      whole.inputs[0].dims = whole.outputs[0].dims = {-1, 1};
      signatures_.push_back(reconcile(whole, settings(), most, blueprint_.folder));
      return;
    }
    signatures_.push_back(tensor_signature(replicas_[0].model, blueprint_, resources_.options.default_max_batch));
    if (description()->head && !is_only_for("tensors")) signatures_.push_back(picture_signature(most));
  }

  bool sizes_decide_plans() const {
    const HeadInfo& head = *description()->head;
    return head.size_follows_picture || head.preprocessing.padding == Padding::Minimal;
  }

  void compile(const Model& model, const std::vector<int>& sizes) const {
    if (find_signature(true) != nullptr && !sizes_decide_plans())
      for (const int size : sizes) model.prepare(size);
    const Signature* tensors = find_signature(false);
    if (tensors == nullptr) return;
    for (NamedShapes& shapes : declared_shapes(*tensors, *description(), settings())) {
      if (tensors->max_batch == 0) model.prepare_network(shapes);
      for (const int size : tensors->max_batch > 0 ? sizes : std::vector<int>()) {
        for (auto& [name, shape] : shapes) shape[0] = size;
        model.prepare_network(shapes, {.open_axis_is_batch = true});
      }
    }
  }

  /// The replica on the GPU whose shared memory the request uses, if there is one.
  std::optional<std::size_t> replica_near(const Work& work) const {
    for (const std::vector<Payload>* tensors : {&work.inputs, &work.outputs})
      for (const Payload& tensor : *tensors)
        for (std::size_t i = 0; i < replicas_.size(); ++i)
          if (tensor.place && tensor.place->region->gpu && tensor.place->region->gpu->gpu() == replicas_[i].gpu)
            return i;
    return std::nullopt;
  }

  void start(Work work, Finished finished) override {
    const auto job = std::make_shared<Job>(std::move(work), std::move(finished), resources_.budget);
    job->rows = job->work.rows;
    job->most_rows = std::max(job->work.signature->max_batch, 1);
    job->cancelled = job->work.cancelled;
    scheduler_->admit(*job, count_parameter(job->work.parameters, "priority").value_or(0),
                      std::chrono::microseconds(count_parameter(job->work.parameters, "timeout").value_or(0)));
    const auto task = [this, job] { prepare(job); };
    if (job->work.signature->pictures) {
      if (!decoding_.empty()) job->device = decoding_[next_decoder_++ % decoding_.size()];
      return resources_.workers.post(task);
    }
    job->device = replica_near(job->work);
    std::size_t bytes = 0;
    for (const Payload& input : job->work.inputs) bytes += job->device && input.place ? 0 : input.byte_size();
    resources_.workers.post_if_large(bytes, task);
  }

  void prepare(const std::shared_ptr<Job>& job) {
    const Clock::time_point start = Clock::now();
    Replica& replica = replicas_[job->device.value_or(0)];
    try {
      if (job->work.signature->pictures) {
        prepare_pictures(*job, *description(), resources_.options.max_pixels, replica.decoder);
        if (sizes_decide_plans()) job->kind += job->picture_sizes;
      } else {
        prepare_tensors(*job, job->device ? std::optional(replica.gpu) : std::nullopt);
      }
    } catch (const std::exception&) {
      scheduler_->withdraw(*job);
      return fail(job, diagnose(replica));
    }
    job->work.phases.input = Clock::now() - start;
    scheduler_->enqueue(job);
  }

  static std::string picture_key(std::span<Job* const> jobs) {
    return fmt::format("{} {}", jobs[0]->picture_sizes, rows_of(jobs));
  }

  bool is_compiled(std::size_t device, const Scheduler::Batch& batch) {
    Replica& replica = replicas_[device];
    const std::vector<Job*> jobs = jobs_of(batch);
    const Signature& signature = *jobs[0]->work.signature;
    if (signature.pictures) {
      const std::scoped_lock lock(replica.mutex);
      return !sizes_decide_plans() || std::ranges::count(replica.recent_pictures, picture_key(jobs)) != 0;
    }
    try {
      return replica.model.is_compiled(shapes_of(jobs), {.open_axis_is_batch = signature.max_batch > 0});
    } catch (const std::exception&) {
      return true;  // Running says as quickly what is wrong.
    }
  }

  void run_jobs(Replica& replica, std::span<Job* const> jobs) {
    const Clock::time_point start = Clock::now();
    try {
      jobs[0]->work.signature->pictures ? run_pictures(replica.model, jobs) : run_tensors(replica.model, jobs);
    } catch (const std::exception&) {
      const Failure failure = diagnose(replica);
      for (Job* const& job : jobs) {
        if (jobs.size() > 1 && !replica.failed) {
          run_jobs(replica, {&job, 1});  // One request's fault must not fail its neighbours.
        } else {
          job->work.failure = failure;
        }
      }
      return;
    }
    const Clock::duration time = Clock::now() - start;
    statistics().add_batch(rows_of(jobs), {.infer = time});
    for (Job* job : jobs) job->work.phases.infer = time;
    if (jobs[0]->work.signature->pictures && sizes_decide_plans()) remember(replica, picture_key(jobs));
  }

  static void remember(Replica& replica, const std::string& key) {
    constexpr std::size_t kPlansThatModelKeeps = 8;
    const std::scoped_lock lock(replica.mutex);
    replica.recent_pictures.remove(key);
    replica.recent_pictures.push_front(key);
    if (replica.recent_pictures.size() > kPlansThatModelKeeps) replica.recent_pictures.pop_back();
  }

  /// The failure that is being handled. If it is not the client's fault, this finds out whether the GPU still works.
  Failure diagnose(Replica& replica) {
    Failure failure = current_failure();
    if (failure.code != Code::Internal) return failure;
    log(Level::Error, fmt::format("'{}': {}", name(), failure.message));
    try {
      if (replica.gpu >= 0) replica.probe.upload(0, as_bytes("?"));
    } catch (const DeviceError&) {
      replica.failed = resources_.device_failed = true;
    }
    return failure;
  }

  void run(std::size_t device, const Scheduler::Batch& batch) {
    run_jobs(replicas_[device], jobs_of(batch));
    for (const auto& queued : batch) {
      const auto job = std::static_pointer_cast<Job>(queued);
      job->work.phases.queue = job->waited;
      std::size_t bytes = job->work.signature->pictures ? SIZE_MAX : 0;
      for (const Payload& output : job->work.outputs) bytes += output.bytes.size();
      resources_.workers.post_if_large(bytes, [job] { finish(*job); });
    }
  }

  static void finish(Job& job) {
    const Clock::time_point start = Clock::now();
    try {
      if (!job.results.empty()) encode_results(job);
    } catch (const std::exception&) {
      job.work.failure = current_failure();
    }
    job.work.phases.output = Clock::now() - start;
    job.finished(job.work);
  }

  static void fail(const std::shared_ptr<Scheduler::Job>& queued, Failure failure) {
    auto& job = static_cast<Job&>(*queued);
    job.work.failure = std::move(failure);
    job.finished(job.work);
  }

  std::deque<Replica> replicas_;
  std::vector<std::size_t> decoding_;  ///< The replicas with a decoder, which take pictures in turn.
  std::atomic<std::size_t> next_decoder_ = 0;
  std::optional<Scheduler> scheduler_;
};

}  // namespace

std::unique_ptr<ServedModel> load_network_model(Blueprint blueprint, Resources& resources) {
  return std::make_unique<NetworkModel>(std::move(blueprint), resources);
}

}  // namespace lobula::serve
