#include "serve/models/settings.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "serve/limits.h"
#include "serve/models/config.pb.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

namespace protobuf = google::protobuf;

constexpr std::string_view kIgnoredFields =
    "cc_model_filenames metric_tags optimization model_operations model_repository_agents response_cache runtime "
    "model_metrics is_shape_tensor allow_ragged_batch optional is_non_linear_format_io profile rate_limiter passive "
    "secondary_devices host_policy preserve_ordering max_inflight_requests input_data_file";
constexpr std::array kParameters{"head", "labels", "metadata", "precision", "signature", "size", "tune"};

class FirstError : public protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }
  std::string text;
};

wire::Config parse(const std::string& text, Syntax syntax) {
  wire::Config config;
  FirstError error;
  if (syntax == Syntax::Json) {
    const auto status = protobuf::util::JsonStringToMessage(text, &config);
    if (status.ok()) return config;
    error.text = std::string(status.message());
  } else {
    protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.SetRecursionLimit(limits::kJsonDepth);
    if (parser.ParseFromString(text, &config)) return config;
  }
  for (const char* field : {"sequence_batching", "batch_input", "batch_output"})
    if (error.text.find(field) != std::string::npos)
      reject("{} is not supported, and the model would be wrong without it; serve this model with Triton", field);
  reject("{}", error.text);
}

void list_ignored(const protobuf::Message& message, const std::string& path, std::set<std::string>& ignored) {
  const protobuf::Reflection& values = *message.GetReflection();
  std::vector<const protobuf::FieldDescriptor*> fields;
  values.ListFields(message, &fields);
  for (const protobuf::FieldDescriptor* field : fields) {
    const std::string name = path + field->name();
    if (std::ranges::count(split(kIgnoredFields, ' '), field->name()) != 0) {
      ignored.insert(name);
    } else if (field->message_type() != nullptr && !field->is_repeated()) {
      list_ignored(values.GetMessage(message, field), name + '.', ignored);
    } else if (field->message_type() != nullptr) {
      for (int i = 0; i < values.FieldSize(message, field); ++i)
        list_ignored(values.GetRepeatedMessage(message, field, i), name + '.', ignored);
    }
  }
}

/// A configuration may come from a client, so it must not reach other files.
std::string plain_name(const std::string& name, std::string_view setting) {
  if (name.starts_with('.') || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    reject("{} must be a file's name without a folder, not '{}'", setting, name);
  return name;
}

std::chrono::microseconds duration(std::uint64_t microseconds) {
  return std::chrono::microseconds(std::min<std::uint64_t>(microseconds, limits::kLongestWaitMicroseconds));
}

Shape read_dims(const protobuf::RepeatedField<std::int64_t>& dims, std::string_view tensor) {
  Shape shape(dims.begin(), dims.end());
  if (std::ssize(shape) > limits::kTensorAxes ||
      std::ranges::any_of(shape, [](auto size) { return size < -1 || size == 0; }))
    reject("'{}' has the dims {}; give up to {} sizes, each -1 or from 1 up", tensor, list_text(shape),
           limits::kTensorAxes);
  return shape;
}

template <class Message>
Port& add_port(const Message& message, std::vector<DeclaredPort>& ports) {
  for (const DeclaredPort& other : ports)
    if (other.port.name == message.name()) reject("'{}' is listed twice; remove one", message.name());
  auto& [port, typed] = ports.emplace_back();
  port = {message.name(), kBytes, read_dims(message.dims(), message.name())};
  typed = message.data_type() != wire::TYPE_INVALID;
  if (typed && message.data_type() != wire::TYPE_STRING)
    port.type = parse_element(wire::ElementType_Name(message.data_type()).substr(std::strlen("TYPE_")));
  if (!message.has_reshape()) return port;

  port.reshape = read_dims(message.reshape().shape(), port.name);
  const auto measure = [](Shape shape) {
    const std::size_t open = std::erase(shape, -1);
    return std::pair(open, element_count(shape));
  };
  if (port.dims.empty() || measure(port.dims) != measure(*port.reshape))
    reject("'{}' has the dims {} and the reshape {}; both need the same elements and as many open sizes", port.name,
           list_text(port.dims), list_text(*port.reshape));
  return port;
}

QueuePolicy read_policy(const wire::QueuePolicy& policy) {
  return {duration(policy.default_timeout_microseconds()), policy.timeout_action() == wire::QueuePolicy::DELAY,
          policy.allow_timeout_override(), policy.max_queue_size()};
}

Batching read_batching(const wire::DynamicBatching& message) {
  Batching batching{{message.preferred_batch_size().begin(), message.preferred_batch_size().end()},
                    duration(message.max_queue_delay_microseconds())};
  if (message.priority_levels() > 0) {
    batching.levels = message.priority_levels();
    batching.usual_level = message.default_priority_level();
    if (batching.usual_level < 1 || batching.usual_level > batching.levels)
      reject("default_priority_level must be from 1 to {}, not {}", batching.levels, batching.usual_level);
  }
  if (message.has_default_queue_policy()) batching.policy = read_policy(message.default_queue_policy());
  for (const auto& [level, policy] : message.priority_queue_policy()) {
    if (level < 1 || level > batching.levels)
      reject("each key of priority_queue_policy must be from 1 to {}, not {}", batching.levels, level);
    batching.level_policies[level] = read_policy(policy);
  }
  return batching;
}

InstanceGroup read_group(const wire::InstanceGroup& group) {
  using Kind = InstanceGroup::Kind;
  if (group.count() < 0 || group.count() > limits::kInstances)
    reject("an instance_group's count must be from 1 to {}, not {}", limits::kInstances, group.count());
  const bool cpu = group.kind() == wire::InstanceGroup::KIND_CPU;
  const bool gpu = group.kind() == wire::InstanceGroup::KIND_GPU || !group.gpus().empty();
  if (std::ranges::any_of(group.gpus(), [](int number) { return number < 0; }))
    reject("an instance_group's gpus are numbered from 0");
  if (cpu && gpu) reject("an instance_group of KIND_CPU lists gpus; remove one of the two");
  return {cpu ? Kind::Cpu : gpu ? Kind::Gpu : Kind::Auto, group.count(), {group.gpus().begin(), group.gpus().end()}};
}

void read_versions(const wire::VersionPolicy& policy, Settings& settings) {
  if (policy.has_all()) settings.latest = std::numeric_limits<std::size_t>::max();
  if (policy.has_latest()) settings.latest = policy.latest().num_versions();
  settings.versions.assign(policy.specific().versions().begin(), policy.specific().versions().end());
  if (settings.latest == 0 || (policy.has_specific() && settings.versions.empty()))
    reject("version_policy chooses no version; give it one, or leave it out");
}

void check_kind(const wire::Config& config, std::string_view model) {
  if (!config.name().empty() && config.name() != model)
    reject("its name is '{}', but the model's folder is '{}'; change it, or leave it out", config.name(), model);
  if (config.model_transaction_policy().decoupled())
    reject("decoupled models are not supported, since each request gets one response; remove the setting");
  constexpr std::array kOurs{"", "lobula", "onnxruntime", "onnxruntime_onnx", "tensorrt", "tensorrt_plan", "openvino"};
  for (const std::string& kind : {config.platform(), config.backend()})
    if (kind != "ensemble" && std::ranges::count(kOurs, kind) == 0)
      reject("Lobula has no back end '{}'; export the model to ONNX, and leave out platform and backend", kind);
  if ((config.platform() == "ensemble" || config.has_ensemble_scheduling()) &&
      config.ensemble_scheduling().step().empty())
    reject("an ensemble needs steps in ensemble_scheduling");
}

void read_parameters(const wire::Config& config, Settings& settings, std::set<std::string>& ignored) {
  for (const auto& [key, value] : config.parameters()) {
    if (std::ranges::count(kParameters, key) == 0) {
      ignored.insert("parameters." + key);
    } else {
      settings.parameters[key] = key == "labels" ? plain_name(value.string_value(), key) : value.string_value();
    }
    if (key == "signature" && value.string_value() != "pictures" && value.string_value() != "tensors")
      reject("the parameter signature takes pictures or tensors, not '{}'", value.string_value());
  }
}

Size parse_size(const std::string& text) {
  const std::string lower = lower_case(text);
  const std::vector<std::string_view> sides = split(lower, 'x');
  if (sides.empty() || sides.size() > 2 || !parse_number<int>(sides.front()) || !parse_number<int>(sides.back()))
    reject("the parameter size takes WIDTHxHEIGHT, such as 640x384, not '{}'", text);
  return {*parse_number<int>(sides.front()), *parse_number<int>(sides.back())};
}

}  // namespace

Settings parse_settings(const std::string& text, Syntax syntax, std::string_view model) {
  const wire::Config config = parse(text, syntax);
  check_kind(config, model);
  Settings settings{.file = plain_name(config.default_model_filename(), "default_model_filename"),
                    .batching = read_batching(config.dynamic_batching()),
                    .asks_for_batching = config.has_dynamic_batching()};
  read_versions(config.version_policy(), settings);
  if (config.has_max_batch_size()) settings.max_batch = config.max_batch_size();
  if (config.max_batch_size() < 0 || config.max_batch_size() > limits::kBatch)
    reject("max_batch_size must be from 0 to {}, not {}", limits::kBatch, config.max_batch_size());

  for (const wire::Input& input : config.input())
    add_port(input, settings.inputs).format = static_cast<Port::Format>(input.format());
  for (const wire::Output& output : config.output())
    add_port(output, settings.outputs).label_file = plain_name(output.label_filename(), "label_filename");
  for (const wire::InstanceGroup& group : config.instance_group()) settings.instances.push_back(read_group(group));
  for (const wire::Warmup& warmup : config.model_warmup()) {
    std::map<std::string, Shape>& shapes = settings.shapes.emplace_back();
    for (const auto& [name, sample] : warmup.inputs()) shapes[name] = read_dims(sample.dims(), name);
  }
  for (const wire::Ensemble::Step& step : config.ensemble_scheduling().step())
    settings.steps.push_back({step.model_name(),
                              step.model_version() > 0 ? step.model_version() : -1,
                              {step.input_map().begin(), step.input_map().end()},
                              {step.output_map().begin(), step.output_map().end()}});

  std::set<std::string> ignored;
  list_ignored(config, "", ignored);
  read_parameters(config, settings, ignored);
  if (!settings.steps.empty() && config.has_dynamic_batching()) ignored.insert("dynamic_batching");
  if (!settings.steps.empty() && !config.instance_group().empty()) ignored.insert("instance_group");
  settings.ignored.assign(ignored.begin(), ignored.end());
  return settings;
}

ModelOptions with_parameters(ModelOptions options, const Settings& settings) {
  for (const auto& [key, value] : settings.parameters) {
    if (key == "head") options.head = lower_case(value);
    if (key == "labels") options.labels = value;
    if (key == "precision") options.precision = parse_precision(value);
    if (key == "size") options.size = parse_size(value);
    if (key == "tune" && !parse_bool(value)) reject("the parameter tune takes true or false, not '{}'", value);
    if (key == "tune") options.tune = *parse_bool(value);
  }
  return options;
}

Precision parse_precision(std::string_view text) {
  for (const Precision precision : {Precision::Auto, Precision::Fp32, Precision::Fp16, Precision::Int8})
    if (to_string(precision) == lower_case(text)) return precision;
  reject("a precision is auto, fp32, fp16 or int8, not '{}'", text);
}

}  // namespace lobula::serve
