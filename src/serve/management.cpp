#include "serve/management.h"

#include <algorithm>

#include "lobula/machine.h"
#include "serve/management_json.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

// Health and metadata

wire::Answer answer(int value) {
  wire::Answer reply;
  reply.set_value(value);
  return reply;
}

wire::Answer server_live(Service& service, const wire::Empty& /*request*/) { return answer(service.is_live()); }
wire::Answer server_ready(Service& service, const wire::Empty& /*request*/) { return answer(service.is_ready()); }
wire::Answer health(Service& service, const wire::Empty& /*request*/) { return answer(service.is_ready() ? 1 : 2); }
wire::Answer model_ready(Service& service, const wire::Name& model) {
  return answer(service.repository.is_ready(model.name(), model.version()));
}

wire::ServerMetadata server_metadata(Service& service, const wire::Empty& /*request*/) {
  wire::ServerMetadata reply;
  reply.set_name(valid_utf8(service.options.id));
  reply.set_version(std::string(version()));
  for (const char* extension :
       {"classification", "model_repository", "model_repository(unload_dependents)", "schedule_policy",
        "model_configuration", "binary_tensor_data", "parameters", "statistics"})
    reply.add_extensions(extension);
  if (!service.options.shared_memory) return reply;
  reply.add_extensions("system_shared_memory");
  reply.add_extensions("cuda_shared_memory");
  return reply;
}

std::string platform_of(const ServedModel& model) { return model.settings().steps.empty() ? "lobula" : "ensemble"; }

wire::ModelMetadata model_metadata(Service& service, const wire::Name& request) {
  const auto model = service.repository.find(request.name(), request.version());
  wire::ModelMetadata reply;
  reply.set_name(model->name());
  reply.set_platform(platform_of(*model));
  for (const auto& other : request.version().empty() ? service.repository.loaded(model->name()) : std::vector{model})
    reply.add_versions(std::to_string(other->version()));
  const auto describe = [&](const Port& port, wire::ModelMetadata::Tensor& tensor) {
    tensor.set_name(valid_utf8(port.name));
    tensor.set_datatype(std::string(name_of(port.type)));
    for (const std::int64_t size : model->signature().full_shape(port)) tensor.add_shape(size);
  };
  for (const Port& port : model->signature().inputs) describe(port, *reply.add_inputs());
  for (const Port& port : model->signature().outputs) describe(port, *reply.add_outputs());
  return reply;
}

// Configuration

template <class Message>
Message& write_port(const Port& port, Message& message) {
  wire::ElementType type = wire::TYPE_STRING;
  if (port.type) wire::ElementType_Parse(fmt::format("TYPE_{}", name_of(port.type)), &type);
  message.set_name(valid_utf8(port.name));
  message.set_data_type(type);
  message.mutable_dims()->Add(port.dims.begin(), port.dims.end());
  if (port.reshape) message.mutable_reshape()->mutable_shape()->Add(port.reshape->begin(), port.reshape->end());
  return message;
}

void write_policy(const QueuePolicy& policy, std::size_t usual_size, wire::QueuePolicy& message) {
  message.set_timeout_action(policy.delays ? wire::QueuePolicy::DELAY : wire::QueuePolicy::REJECT);
  message.set_default_timeout_microseconds(policy.timeout.count());
  message.set_allow_timeout_override(policy.allows_override);
  message.set_max_queue_size(policy.size > 0 ? policy.size : usual_size);
}

void write_batching(const Batching& batching, std::size_t usual_size, wire::DynamicBatching& message) {
  message.mutable_preferred_batch_size()->Add(batching.preferred.begin(), batching.preferred.end());
  message.set_max_queue_delay_microseconds(batching.delay.count());
  message.set_priority_levels(batching.levels);
  message.set_default_priority_level(batching.usual_level);
  write_policy(batching.policy, usual_size, *message.mutable_default_queue_policy());
  for (const auto& [level, policy] : batching.level_policies)
    write_policy(policy, usual_size, (*message.mutable_priority_queue_policy())[level]);
}

void write_versions(const Settings& settings, wire::VersionPolicy& policy) {
  if (!settings.versions.empty()) {
    policy.mutable_specific()->mutable_versions()->Add(settings.versions.begin(), settings.versions.end());
  } else if (settings.latest > UINT32_MAX) {
    policy.mutable_all();
  } else {
    policy.mutable_latest()->set_num_versions(settings.latest);
  }
}

wire::ConfigReply model_config(Service& service, const wire::Name& request) {
  const auto model = service.repository.find(request.name(), request.version());
  const Settings& settings = model->settings();
  const Signature& signature = model->signature();
  wire::ConfigReply reply;
  wire::Config& config = *reply.mutable_config();
  config.set_name(model->name());
  config.set_platform(platform_of(*model));
  config.set_max_batch_size(signature.max_batch);
  config.set_default_model_filename(valid_utf8(settings.file));
  write_versions(settings, *config.mutable_version_policy());
  for (const Port& port : signature.inputs)
    write_port(port, *config.add_input()).set_format(static_cast<wire::Input::Format>(port.format));
  for (const Port& port : signature.outputs)
    write_port(port, *config.add_output()).set_label_filename(valid_utf8(port.label_file));
  for (const auto& [key, value] : settings.parameters)
    (*config.mutable_parameters())[key].set_string_value(valid_utf8(value));
  for (const Step& step : settings.steps) {
    wire::Ensemble::Step& message = *config.mutable_ensemble_scheduling()->add_step();
    message.set_model_name(step.model);
    message.set_model_version(step.version);
    message.mutable_input_map()->insert(step.inputs.begin(), step.inputs.end());
    message.mutable_output_map()->insert(step.outputs.begin(), step.outputs.end());
  }
  if (!settings.steps.empty()) return reply;

  config.set_backend("lobula");
  if (signature.max_batch > 0)
    write_batching(settings.batching, service.options.max_queue_size, *config.mutable_dynamic_batching());
  for (const InstanceGroup& group : settings.instances) {
    wire::InstanceGroup& message = *config.add_instance_group();
    message.set_name(fmt::format("{}_{}", model->name(), config.instance_group_size() - 1));
    message.set_kind(group.gpus.empty() ? wire::InstanceGroup::KIND_CPU : wire::InstanceGroup::KIND_GPU);
    message.set_count(group.count);
    message.mutable_gpus()->Add(group.gpus.begin(), group.gpus.end());
  }
  return reply;
}

// Statistics

void write_duration(wire::StatisticsReply::Duration* duration, std::uint64_t count, Clock::duration time) {
  duration->set_count(count);
  duration->set_ns(std::chrono::nanoseconds(time).count());
}

template <class Message>
void write_compute(const Statistics::Sum& sum, Message& message) {
  write_duration(message.mutable_compute_input(), sum.count, sum.phases.input);
  write_duration(message.mutable_compute_infer(), sum.count, sum.phases.infer);
  write_duration(message.mutable_compute_output(), sum.count, sum.phases.output);
}

wire::StatisticsReply model_statistics(Service& service, const wire::Name& request) {
  std::vector models = service.repository.loaded(request.name());
  if (!request.name().empty() && (models.empty() || !request.version().empty()))
    models = {service.repository.find(request.name(), request.version())};
  wire::StatisticsReply reply;
  for (const auto& model : models) {
    const Statistics::Totals totals = model->statistics().totals();
    wire::StatisticsReply::Model& message = *reply.add_model_stats();
    message.set_name(model->name());
    message.set_version(std::to_string(model->version()));
    message.set_last_inference(totals.last.time_since_epoch() / std::chrono::milliseconds(1));
    message.set_inference_count(totals.items);
    message.set_execution_count(totals.executions);
    wire::StatisticsReply::Requests& requests = *message.mutable_inference_stats();
    write_duration(requests.mutable_success(), totals.successes.count, totals.successes.time);
    write_duration(requests.mutable_fail(), totals.failures.count, totals.failures.time);
    write_duration(requests.mutable_queue(), totals.successes.count, totals.successes.phases.queue);
    write_compute(totals.successes, requests);
    requests.mutable_cache_hit();  // perf_analyzer reads these two without looking whether they are there.
    requests.mutable_cache_miss();
    for (const auto& [size, sum] : totals.batches) {
      wire::StatisticsReply::Batches& batches = *message.add_batch_stats();
      batches.set_batch_size(size);
      write_compute(sum, batches);
    }
  }
  return reply;
}

// The repository

wire::Index repository_index(Service& service, const wire::IndexRequest& request) {
  wire::Index reply;
  for (const Repository::Status& status : service.repository.index()) {
    if (request.ready() && status.state != "READY") continue;
    wire::Index::Model& model = *reply.add_models();
    model.set_name(status.name);
    if (!status.version.empty()) model.set_version(status.version);
    model.set_state(status.state);
    model.set_reason(status.reason);
  }
  return reply;
}

void require_control(const Service& service) {
  if (service.options.control != Control::Explicit)
    refuse(Code::Unavailable, "loading and unloading are off; start the server with --model-control-mode=explicit");
}

wire::Empty load_model(Service& service, const wire::ControlRequest& request) {
  require_control(service);
  std::optional<std::string> config;
  for (const auto& parameter : request.parameters()) {
    if (parameter.key().starts_with("file:"))
      refuse(Code::Unsupported, "a load cannot carry files; put them in the repository");
    if (parameter.key() != "config") reject("a load takes the parameter config, not '{:.40}'", parameter.key());
    config = parameter.value().text();
  }
  service.repository.load(request.name(), config);
  return {};
}

wire::Empty unload_model(Service& service, const wire::ControlRequest& request) {
  require_control(service);
  service.repository.unload(request.name(), std::ranges::any_of(request.parameters(), [](const auto& parameter) {
                              return parameter.key() == "unload_dependents" && parameter.value().truth();
                            }));
  return {};
}

// Shared memory

wire::Empty register_system(Service& service, const wire::SystemRegion& region) {
  service.resources.regions.add_system(region.name(), region.key(), region.offset(), region.byte_size());
  return {};
}

wire::Empty register_cuda(Service& service, const wire::CudaRegistration& region) {
  service.resources.regions.add_gpu(region.name(), as_bytes(region.raw_handle()), region.device_id(),
                                    region.byte_size());
  return {};
}

template <Memory kKind>
wire::Empty unregister(Service& service, const wire::Name& region) {
  service.resources.regions.remove(kKind, region.name());
  return {};
}

wire::SystemRegions system_status(Service& service, const wire::Name& request) {
  wire::SystemRegions reply;
  for (const auto& region : service.resources.regions.list(Memory::Host, request.name())) {
    wire::SystemRegion& message = (*reply.mutable_regions())[region->name];
    message.set_name(region->name);
    message.set_key(valid_utf8(region->key));
    message.set_offset(region->offset);
    message.set_byte_size(region->size);
  }
  return reply;
}

wire::CudaRegions cuda_status(Service& service, const wire::Name& request) {
  wire::CudaRegions reply;
  for (const auto& region : service.resources.regions.list(Memory::Gpu, request.name())) {
    wire::CudaRegion& message = (*reply.mutable_regions())[region->name];
    message.set_name(region->name);
    message.set_device_id(region->gpu->gpu());
    message.set_byte_size(region->size);
  }
  return reply;
}

// The calls

enum class Body : std::uint8_t { Whole, OnlyField };
enum class Thread : std::uint8_t { Same, Worker, Loader };

struct Call {
  std::string_view name;
  Thread thread;
  std::string (*in_protobuf)(Service&, const std::string&);
  std::string (*in_json)(Service&, const Arguments&);
};

template <class Reply, class Message>
Message message_of(Reply (*)(Service&, const Message&));

template <auto kHandler, Body kBody = Body::Whole>
constexpr Call call(std::string_view name, Thread thread = Thread::Same) {
  using Message = decltype(message_of(kHandler));
  return {name, thread,
          [](Service& service, const std::string& bytes) {
            Message request;
            if (!request.ParseFromString(bytes)) reject("the request is not the message that this call takes");
            return kHandler(service, request).SerializeAsString();
          },
          [](Service& service, const Arguments& given) {
            Message request;
            read(given, request);
            const auto reply = kHandler(service, request);
            return kBody == Body::Whole ? message_json(reply) : only_field_json(reply);
          }};
}

const Call* find_call(std::string_view name) {
  static constexpr std::array kCalls{call<health>("Check"),
                                     call<server_live>("ServerLive"),
                                     call<server_ready>("ServerReady"),
                                     call<model_ready>("ModelReady"),
                                     call<server_metadata>("ServerMetadata"),
                                     call<model_metadata>("ModelMetadata"),
                                     call<model_config, Body::OnlyField>("ModelConfig"),
                                     call<model_statistics>("ModelStatistics"),
                                     call<repository_index, Body::OnlyField>("RepositoryIndex", Thread::Worker),
                                     call<load_model>("RepositoryModelLoad", Thread::Loader),
                                     call<unload_model>("RepositoryModelUnload", Thread::Loader),
                                     call<register_system>("SystemSharedMemoryRegister", Thread::Worker),
                                     call<register_cuda>("CudaSharedMemoryRegister", Thread::Worker),
                                     call<unregister<Memory::Host>>("SystemSharedMemoryUnregister", Thread::Worker),
                                     call<unregister<Memory::Gpu>>("CudaSharedMemoryUnregister", Thread::Worker),
                                     call<system_status, Body::OnlyField>("SystemSharedMemoryStatus"),
                                     call<cuda_status, Body::OnlyField>("CudaSharedMemoryStatus")};
  const auto found = std::ranges::find(kCalls, name, &Call::name);
  return found == kCalls.end() ? nullptr : &*found;
}

const Call& require_call(std::string_view name) {
  if (find_call(name) == nullptr) refuse(Code::Unsupported, "the call {:.100} is not supported", name);
  return *find_call(name);
}

}  // namespace

void dispatch(Service& service, std::string_view call, std::function<void()> task) {
  const Call* found = find_call(call);
  if (found == nullptr || found->thread == Thread::Same) return task();
  (found->thread == Thread::Loader ? service.loaders : service.resources.workers).post(std::move(task));
}

std::string manage_in_protobuf(Service& service, std::string_view call, const std::string& request) {
  return require_call(call).in_protobuf(service, request);
}

std::string manage_in_json(Service& service, std::string_view call, const std::string& name, const std::string& version,
                           const Json& body) {
  return require_call(call).in_json(service, {name, version, body});
}

}  // namespace lobula::serve
