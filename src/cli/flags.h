// The flags that every program has which loads a model.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "lobula/error.h"
#include "lobula/options.h"
#include "lobula/precision.h"

namespace lobula::cli {

inline Size parse_size(std::string_view text, std::string_view option = "--size") {
  const auto side = [&](std::string_view digits) {
    int number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc{} || end != digits.data() + digits.size())
      throw InputError(fmt::format("{} takes WIDTHxHEIGHT, such as 640x384, not '{}'", option, text));
    return number;
  };
  const std::size_t x = text.find_first_of("xX");
  return {side(text.substr(0, x)), side(x == std::string_view::npos ? text : text.substr(x + 1))};
}

inline CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& placeholder,
                             const std::string& help, const std::function<void(const std::string&)>& use) {
  const auto use_unless_empty = [=](const std::string& text) {
    if (text.empty()) throw InputError(fmt::format("{} is empty; give it a value, or leave it out", name));
    use(text);
  };
  return command.add_option_function<std::string>(name, use_unless_empty, help)->type_name(placeholder);
}

inline CLI::Option* add_path(CLI::App& command, const std::string& name, const std::string& placeholder,
                             std::filesystem::path& target, const std::string& help) {
  return add_text(command, name, placeholder, help, [&target](const std::string& text) { target = text; });
}

/// An option whose values are the to_string() of each choice.
template <class Enum>
void add_choice(CLI::App& command, const std::string& name, Enum& target, const std::vector<Enum>& choices,
                const std::string& help) {
  std::string list;
  for (const Enum choice : choices) list += fmt::format("{}{}", list.empty() ? "" : "|", to_string(choice));
  add_text(command, name, list, help, [=, &target](const std::string& text) {
    const auto found =
        std::ranges::find_if(choices, [&](Enum choice) { return to_string(choice) == CLI::detail::to_lower(text); });
    if (found == choices.end()) throw InputError(fmt::format("{} takes {}, not '{}'", name, list, text));
    target = *found;
  });
}

inline void add_model_flags(CLI::App& command, ModelOptions& options) {
  std::string heads;
  for (const std::string& head : head_names()) heads += (heads.empty() ? "" : ", ") + head;

  command.add_option("--device", options.device, "auto (the default), cpu, cuda, cuda:N or reference")
      ->transform(CLI::detail::to_lower)
      ->type_name("NAME");
  add_choice(command, "--precision", options.precision,
             {Precision::Auto, Precision::Fp32, Precision::Fp16, Precision::Int8},
             "By default fp16 on a GPU, and fp32 elsewhere");
  add_text(command, "--calibrate", "DIR", "Typical pictures for int8 or fp16, or a TensorRT calibration cache",
           [&](const std::string& text) { options.calibration.source = text; });
  command
      .add_option("--max-loss", options.calibration.max_loss,
                  fmt::format("Keep layers out of int8 until the loss is at most this (default {})", kDefaultMaxLoss))
      ->type_name("X");
  command.add_option("--threads", options.threads, "CPU threads; by default one for each core")->type_name("N");
  add_text(command, "--size", "WxH", "The network's input size, where the model leaves it open",
           [&](const std::string& text) { options.size = parse_size(text); });
  command.add_option("--head", options.head, "The model's family, where it does not say: " + heads)
      ->transform(CLI::detail::to_lower)
      ->type_name("NAME");
  add_text(command, "--pad", "full|minimal", "Pad to the whole size (the default), or to a multiple of the stride",
           [&](const std::string& text) {
             const std::string padding = CLI::detail::to_lower(text);
             if (padding != "full" && padding != "minimal")
               throw InputError(fmt::format("--pad takes full|minimal, not '{}'", text));
             options.padding = padding == "full" ? Padding::Full : Padding::Minimal;
           });
  add_text(command, "--labels", "FILE", "Class names, one on each line, or a dataset's data.yaml",
           [&](const std::string& text) { options.labels = text; });
  add_text(command, "--weights", "FILE", "The weights of a cfg or prototxt; by default the file beside it",
           [&](const std::string& text) { options.weights = text; });
  add_text(command, "--cfg", "FILE", "The Darknet cfg that decodes an ONNX model's raw YOLO heads",
           [&](const std::string& text) { options.cfg = text; });
  add_text(command, "--outputs", "NAME,...", "Tensors, inner ones too, to give in place of the model's outputs",
           [&](const std::string& text) {
             for (const std::string& name : CLI::detail::split(text, ','))
               options.outputs.push_back(CLI::detail::trim_copy(name));
           });
  command.add_flag("--trust-kernels", options.trust_kernels, "Run the GPU code that an engine file holds");
}

}  // namespace lobula::cli
