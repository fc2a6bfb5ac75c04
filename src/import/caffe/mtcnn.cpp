#include "import/caffe/mtcnn.h"

#include "base/fail.h"

namespace lobula::caffe {
namespace {

struct Role {
  const char* name;
  std::int64_t channels;
};

constexpr std::array<Role, 3> kRoles{{{"scores", 2}, {"offsets", 4}, {"landmarks", 10}}};

std::string name_in(const MtcnnStage& stage, std::string_view name) { return fmt::format("{}{}", stage.prefix, name); }

const NetworkPort* output_of(const Network& network, const Role& role) {
  for (const NetworkPort& port : network.outputs)
    if (port.shape.size() > 1 && port.shape[1] == role.channels) return &port;
  return nullptr;
}

void join(Network& cascade, Network network, const MtcnnStage& stage) {
  const auto roles = std::span(kRoles).first(stage.outputs);
  if (network.inputs.size() != 1 || network.inputs[0].shape != Shape{-1, 3, stage.side, stage.side} ||
      std::ranges::any_of(roles, [&](const Role& role) { return output_of(network, role) == nullptr; }))
    fail<ModelError>("{}: MTCNN's network for {}x{} crops was expected under this name; put that one there",
                     network.source, stage.side, stage.side);
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name = name_in(stage, name == network.inputs[0].name ? "crops" : "/" + name);
  };
  cascade.weights[name_in(stage, "crops")] = Tensor(DataType::Float32, {1, 3, stage.side, stage.side});
  for (auto& [name, weight] : network.weights) cascade.weights[name_in(stage, "/" + name)] = std::move(weight);
  for (NetworkNode& node : network.nodes) {
    node.name = name_in(stage, node.name);
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    cascade.nodes.push_back(std::move(node));
  }
  for (const Role& role : roles) {
    const std::string name = name_in(stage, role.name);
    cascade.nodes.push_back({"Flatten", name, {name_in(stage, "/" + output_of(network, role)->name)}, {name}});
  }
}

}  // namespace

bool is_proposal_network(const Network& network) {
  const auto is_map = [&](const Role& role) {
    const NetworkPort* port = output_of(network, role);
    return port != nullptr && port->shape == Shape{-1, role.channels, -1, -1};
  };
  return network.inputs.size() == 1 && network.outputs.size() == 2 && is_map(kRoles[0]) && is_map(kRoles[1]);
}

void join_cascade(Network& proposing, Network refining, Network finishing) {
  // The conversion that spells PReLU out for TensorRT also turns P-Net's filters upright.
  const bool original = std::ranges::count(proposing.nodes, "PRelu", &NetworkNode::type) > 0;
  proposing.metadata = {{"task", "detect"}, {"head", "mtcnn"}, {kMtcnnKey, original ? "transposed" : "upright"}};
  join(proposing, std::move(refining), kRefining);
  join(proposing, std::move(finishing), kFinishing);
}

Network mtcnn_stage(const Network& cascade, const MtcnnStage& stage) {
  Network network = cascade;
  network.inputs = {{name_in(stage, "crops")}};
  network.outputs.clear();
  for (const Role& role : std::span(kRoles).first(stage.outputs))
    network.outputs.push_back({name_in(stage, role.name)});
  return network;
}

}  // namespace lobula::caffe
