// Runs an ONNX model that has nodes of an operator of its own, example.Snake: y = x + sin(alpha * x)^2 / alpha.
#include <lobula/lobula.h>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace {

std::vector<lobula::TensorType> snake_outputs(const lobula::CustomNode& node) {
  if (node.inputs.size() != 1 || node.inputs[0].type != lobula::DataType::Float32)
    throw lobula::ModelError("Snake takes one tensor of real numbers");
  return node.inputs;
}

void snake(const lobula::CustomNode& node, std::span<const lobula::Tensor> inputs, std::span<lobula::Tensor> outputs) {
  const auto alpha = node.attribute<float>("alpha", 1);
  std::ranges::transform(inputs[0].values<float>(), outputs[0].values<float>().begin(),
                         [&](float x) { return x + std::sin(alpha * x) * std::sin(alpha * x) / alpha; });
}

lobula::CudaFunction snake_on_a_gpu(const lobula::CustomNode& node) {
  std::ostringstream source;
  source << "constexpr float ALPHA = " << std::scientific << std::setprecision(9) << node.attribute<float>("alpha", 1)
         << R"(;
    __device__ void compute(unsigned i, Input0 x, Output0 y) {
      const float wave = sinf(ALPHA * x[i]);
      y.set(i, x[i] + wave * wave / ALPHA);
    })";
  return {source.str()};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: own_operator MODEL INPUT.npy\n";
    return 2;
  }
  try {
    lobula::register_operator({"example", "Snake", snake_outputs, snake, snake_on_a_gpu});
    const lobula::Model model(argv[1]);
    const std::string& input = model.description().inputs.at(0).name;
    for (const auto& [name, tensor] : model.run_network({{input, lobula::read_npy(argv[2])}})) {
      const lobula::Tensor reals = tensor.cast(lobula::DataType::Float32);
      std::cout << name;
      for (const float value : reals.values<float>()) std::cout << ' ' << value;
      std::cout << '\n';
    }
  } catch (const lobula::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
