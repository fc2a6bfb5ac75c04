#include "backend/cpu/kernels/kernels.h"

namespace lobula::cpu {
namespace {

class ByDefinition final : public Kernel {
 public:
  ByDefinition(const Step& step, Preparation& preparation) : step_(step) {
    for (const View& input : step.inputs) inputs_.push_back(preparation.address(input));
    for (const View& output : step.outputs) outputs_.push_back(preparation.address(output));
  }

  void run(const Workspace& workspace) const override {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const View& view = step_.inputs[i];
      copy_strided(view.shape, size_of(view.type), workspace.bytes(inputs_[i]), view.strides,
                   inputs.emplace_back(view.type, view.shape).bytes().data(), dense_strides(view.shape));
    }
    const std::vector<Tensor> results = step_.op.evaluate(inputs);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const View& view = step_.outputs[i];
      // A Map of no inputs gives a scalar.
      const Strides strides = broadcast_strides(results[i].shape(), dense_strides(results[i].shape()), view.shape);
      copy_strided(view.shape, size_of(view.type), results[i].bytes().data(), strides, workspace.bytes(outputs_[i]),
                   view.strides);
    }
  }

  std::string tactic() const override { return "by definition"; }

 private:
  Step step_;
  std::vector<Address> inputs_;
  std::vector<Address> outputs_;
};

}  // namespace

std::unique_ptr<Kernel> make_by_definition(const Step& step, Preparation& preparation) {
  return std::make_unique<ByDefinition>(step, preparation);
}

}  // namespace lobula::cpu
