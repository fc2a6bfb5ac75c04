#include "serve/models/placement.h"

#include <algorithm>

#include "lobula/machine.h"
#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

/// One batch is copied while the other computes.
constexpr int kInstancesOnGpu = 2;

const Machine& machine() {
  static const Machine only = survey_machine();
  return only;
}

std::vector<int> usable_gpus() {
  std::vector<int> gpus;
  for (int i = 0; i < std::ssize(machine().gpus); ++i) {
    const bool served = machine().nvrtc_problem.empty() && machine().gpus[i].note.empty();
    if (served || machine().automatic.id == Placement{i}.device()) gpus.push_back(i);
  }
  return gpus;
}

std::vector<int> devices_of(const InstanceGroup& group, const std::string& device) {
  using Kind = InstanceGroup::Kind;
  if (device == "cpu" || (device == "auto" && group.kind == Kind::Cpu)) return {-1};
  if (device.starts_with("cuda:")) return {parse_number<int>(split(device, ':').back()).value_or(0)};
  if (!group.gpus.empty()) return group.gpus;
  if (std::vector<int> gpus = usable_gpus(); !gpus.empty()) return gpus;
  if (device == "cuda") return {0};  // Opening it says what is missing.
  if (group.kind == Kind::Gpu)
    reject("its instance_group asks for KIND_GPU, but {}. Use KIND_AUTO, or start the server with --device cpu",
           machine().automatic.reason);
  return {-1};
}

}  // namespace

std::vector<Placement> place_instances(const std::vector<InstanceGroup>& groups, const std::string& device) {
  std::vector<Placement> all;
  for (const InstanceGroup& group : groups.empty() ? std::vector<InstanceGroup>(1) : groups) {
    for (const int gpu : devices_of(group, device)) {
      const auto same = std::ranges::find(all, gpu, &Placement::gpu);
      Placement& placement = same == all.end() ? all.emplace_back(Placement{gpu}) : *same;
      placement.count += group.count > 0 ? group.count : gpu < 0 ? 1 : kInstancesOnGpu;
      if (placement.count > limits::kInstances)
        reject("its instance_group is over the limit of {} instances on one device", limits::kInstances);
    }
  }
  return all;
}

std::string describe_automatic_devices() {
  const DeviceInfo& automatic = machine().automatic;
  std::string text;
  for (const int gpu : usable_gpus())
    text += fmt::format("{}cuda:{} ({})", text.empty() ? "" : ", ", gpu, machine().gpus[gpu].name);
  return text.empty() ? fmt::format("{}, because {}", automatic.name, automatic.reason) : text;
}

}  // namespace lobula::serve
