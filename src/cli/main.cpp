// Turns the arguments into a Request. No other source of the command includes CLI11.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "commands.h"
#include "console.h"
#include "flags.h"
#include "lobula/error.h"
#include "lobula/verify.h"

namespace lobula::cli {
namespace {

void add_tensor(Request& request, const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals + 1 == text.size())
    throw InputError(fmt::format("--tensor takes NAME=FILE.npy, not '{}'; `lobula inspect` lists the names", text));
  if (!request.tensors.emplace(text.substr(0, equals), text.substr(equals + 1)).second)
    throw InputError(fmt::format("--tensor gives '{}' twice", text.substr(0, equals)));
}

void add_model_options(CLI::App& command, Request& request) {
  command.add_option("MODEL", request.model, "A model, an engine file, a YAML description, or hf:OWNER/REPO[/FILE]")
      ->required()
      ->type_name("");
  command.add_flag("--json", request.json, "Print JSON");
  add_model_flags(command, request.options);
}

void add_tune_flag(CLI::App& command, Request& request) {
  command.add_flag("--tune", request.options.tune, "Time each layer's best few GPU kernels, and keep the winners");
}

/// Any of them turns tiling on.
void add_tile_options(CLI::App& command, std::optional<Tiling>& tile) {
  const auto tiling = [&]() -> Tiling& { return tile ? *tile : tile.emplace(); };
  command.add_flag_callback("--tile", tiling, "Run a large picture as overlapping tiles, and merge their results");
  add_text(command, "--tile-size", "WxH", "A tile's size in the picture; by default the network's",
           [=](const std::string& text) { tiling().size = parse_size(text, "--tile-size"); });
  command.add_option_function<float>(
      "--tile-overlap", [=](float part) { tiling().overlap = part; },
      "The part of a tile's side that its neighbour shares (default 0.2)");
}

CLI::Option* add_tensor_option(CLI::App& command, Request& request) {
  const auto add_tensors = [&request](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) add_tensor(request, text);
  };
  return command
      .add_option_function<std::vector<std::string>>("--tensor", add_tensors, "Run the bare network on these inputs")
      ->type_name("NAME=FILE.npy");
}

void add_run_options(CLI::App& command, Request& request) {
  add_model_options(command, request);
  add_tune_flag(command, request);
  auto* inputs = command.add_option("INPUT", request.inputs, "JPEG, PNG or WebP files, or folders of them");
  inputs->type_name("");
  auto* conf = command.add_option("--conf", request.thresholds.conf, "Keep objects that score above this");
  auto* iou = command.add_option("--iou", request.thresholds.iou, "Drop boxes that overlap a better one by more");
  command.add_option("--top", request.thresholds.top, "How many of a classifier's classes to list (default 5)")
      ->type_name("N");
  add_tile_options(command, request.thresholds.tile);
  auto* batch = command.add_option("--batch", request.batch, "Pictures to run at once (default 1)")->type_name("N");
  auto* out = add_text(command, "--out", "DIR", "Save drawn pictures, or output tensors, here",
                       [&](const std::string& text) { request.out = text; });
  add_text(command, "--openpose-json", "DIR", "Save each picture's keypoints here, as OpenPose's --write_json does",
           [&](const std::string& text) { request.openpose_json = text; });
  add_tensor_option(command, request)
      ->needs(out)
      ->excludes(inputs, conf, iou, batch)
      ->excludes("--top", "--openpose-json", "--tile", "--tile-size", "--tile-overlap");
}

void add_build_options(CLI::App& command, Request& request) {
  add_model_options(command, request);
  add_tune_flag(command, request);
  add_path(command, "-o,--output", "FILE", request.out, "The engine file to write")->required();
  command.add_option("--batch", request.build.batches, "Batch sizes to compile and tune for (default 1)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,...");
  command.add_option("--target", request.build.targets, "Also compile for these GPUs, which need not be here")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("sm_NN,...");
}

void add_bench_options(CLI::App& command, Request& request) {
  BenchmarkOptions& options = request.benchmark;
  add_model_options(command, request);
  add_tune_flag(command, request);
  add_text(command, "PICTURE", "", "For the scopes pixels and host; by default 1920x1080 noise",
           [&](const std::string& text) { request.picture = text; });
  command.add_option("--batch", options.batch, "Pictures to run at once (default 1)")->type_name("N");
  add_choice(command, "--scope", options.scope, {Scope::Network, Scope::Pixels, Scope::Host},
             "Time the bare network (the default), pixels to results on the device, or the same from and to the host");
  command.add_option("--seconds", options.seconds, "How long to measure (default 2)");
  command.add_flag("--profile", options.profile, "Also time each step, against the device's roofline");
  add_path(command, "--trace", "FILE", request.trace, "Write the profile as a Chrome trace");
}

void add_thresholds(CLI::App& command, Request& request) {
  command.add_option("--conf", request.thresholds.conf, "Keep objects that score above this");
  command.add_option("--iou", request.thresholds.iou, "Drop boxes that overlap a better one by more");
  command.add_option("--batch", request.batch, "Pictures to run at once (default 1)")->type_name("N");
}

void add_verify_options(CLI::App& command, Request& request) {
  add_model_options(command, request);
  add_thresholds(command, request);
  auto* inputs = command.add_option("INPUT", request.inputs, "Pictures or folders; by default random tensors");
  add_tensor_option(command, request)->excludes(inputs->type_name(""));
  command.add_option("--tolerance", request.tolerance, "The relative error above which a layer drifts");
}

void add_eval_options(CLI::App& command, Request& request) {
  EvalOptions& options = request.eval;
  add_model_options(command, request);
  add_thresholds(command, request);
  auto* images = add_path(command, "--images", "DIR", options.images, "The pictures");
  add_path(command, "--coco", "FILE", options.coco, "Their labels, as COCO JSON");
  auto* yolo = add_path(command, "--yolo", "DIR", options.yolo, "Their labels, as YOLO text files");
  auto* save = add_path(command, "--save", "FILE", options.save, "Write the results in COCO's format");
  add_path(command, "--results", "FILE", request.results, "Score results in COCO's format, in place of a MODEL")
      ->excludes(command.get_option("MODEL")->required(false), images, yolo, save);
  command.add_option("--sigmas", options.sigmas, "Each keypoint's sigma; by default COCO's")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("X,...");
  command.add_flag("--per-class", request.per_class, "Also list each class");
  command.add_flag("--multi-label", request.multi_label, "Count each class of a box above --conf, not only its best")
      ->excludes("--results");
}

void add_track_options(CLI::App& command, Request& request) {
  TrackerOptions& options = request.tracker;
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, fmt::format("{} (default {})", help, value))->type_name("X");
  };
  add_path(command, "DETECTIONS", "", request.detections, "Lines of frame,id,left,top,width,height,score")->required();
  add_path(command, "-o,--output", "FILE", request.out, "Write the tracks here, and not to standard output");
  add("--fps", request.frame_rate, "The video's frames a second");
  add("--high-score", options.high_score, "A detection needs this to start a track");
  add("--low-score", options.low_score, "A detection needs this to continue a track");
  add("--min-iou", options.min_iou, "The least overlap of a detection with its track");
  add("--confirm-hits", options.confirm_hits, "Detections, less misses, before a track gets an id");
  add("--coast-seconds", options.coast_seconds, "How long a track that is not detected is still written");
  add("--lost-seconds", options.lost_seconds, "How long it may be found again");
}

void check_eval(const Request& request) {
  validate(request.eval);
  if (request.results.empty() && (request.model.empty() || request.eval.images.empty()))
    throw InputError("eval needs a MODEL and --images DIR, or --results FILE");
}

/// Darknet and Caffe take their weights by position, and that habit must not run the weights beside the cfg instead.
void refuse_as_picture(const std::filesystem::path& input) {
  const std::string extension = CLI::detail::to_lower(input.extension());
  if (extension == ".weights" || extension == ".caffemodel")
    throw InputError(fmt::format("{0} is not a picture; give it as --weights {0}", input.string()));
  if (extension == ".npy")
    throw InputError(fmt::format("{0} is not a picture; give it as --tensor NAME={0}", input.string()));
}

void refuse_as_folder(std::string_view option, const std::filesystem::path& folder) {
  constexpr std::array kFileTypes{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".json", ".txt", ".npy"};
  const bool names_a_file = std::ranges::count(kFileTypes, CLI::detail::to_lower(folder.extension())) != 0;
  if (std::error_code absent; names_a_file && !is_directory(folder, absent))
    throw InputError(fmt::format(
        "{0} takes a folder, in which each result gets a name of its own, but {1} is named as a file; use {0} {2}",
        option, folder.string(), std::filesystem::path(folder).replace_extension().string()));
}

/// They act only when a model is compiled.
constexpr std::array kPrecisionOptions{"--precision", "--calibrate", "--max-loss"};

void check_inspect(const CLI::App& command) {
  for (const char* option : kPrecisionOptions)
    if (command.count(option) > 0)
      throw InputError(fmt::format(
          "inspect compiles nothing, so {} has no effect; give it to `lobula build` or `lobula run`", option));
}

/// What is wrong here is wrong for any model, so it counts as wrong usage.
void check(const Request& request, bool needs_input) {
  validate(request.options);
  validate(request.thresholds);
  validate(request.benchmark);
  validate(request.build);
  validate(request.tracker);
  if (!(request.frame_rate > 0)) throw InputError("--fps takes a number above 0, such as 25");
  validate(VerifyOptions{.tolerance = request.tolerance});
  std::ranges::for_each(request.inputs, refuse_as_picture);
  if (needs_input && request.inputs.empty() && request.tensors.empty())
    throw InputError("run needs a picture, a folder, or --tensor NAME=FILE.npy");
  if (!request.picture.empty() && request.benchmark.scope == Scope::Network)
    throw InputError("the scope network takes no picture; use --scope pixels or --scope host");
}

int run_command_line(int argc, char** argv) {
  // Its flags follow trtexec's own grammar.
  if (argc > 1 && std::string_view(argv[1]) == "trtexec")
    return trtexec(std::vector<std::string>(argv + 2, argv + argc));
  for (const std::string_view command : {"serve", "stream", "hub"})
    if (argc > 1 && argv[1] == command) launch(argv + 1);
  Request request;
  CLI::App app("Lobula takes a vision model to results, on any NVIDIA GPU or CPU.", "lobula");
  app.set_version_flag("--version", fmt::format("lobula {}", version()));
  app.require_subcommand(0, 1);
  CLI::App& run = *app.add_subcommand("run", "Find objects in pictures, or run the bare network on tensors");
  CLI::App& building = *app.add_subcommand("build", "Write an engine file, which runs on any device");
  CLI::App& timing = *app.add_subcommand("bench", "Time a model");
  CLI::App& inspection = *app.add_subcommand("inspect", "Describe a model");
  CLI::App& verifying =
      *app.add_subcommand("verify", "Compare a device and precision with the reference, layer by layer");
  CLI::App& scoring = *app.add_subcommand("eval", "Measure COCO mAP on labelled pictures");
  CLI::App& tracking = *app.add_subcommand("track", "Turn detections into tracks, both as MOTChallenge text");
  app.add_subcommand("trtexec", "Build and time a model by the command lines of TensorRT's trtexec");
  app.add_subcommand("serve", "Serve a folder of models to Triton's clients, and to any that can post a picture");
  app.add_subcommand("stream", "Run a model on cameras and videos, with tracking, alerts and recording");
  app.add_subcommand("hub", "Gather cameras' reports from an MQTT broker, and show them on a dashboard");
  const CLI::App& survey = *app.add_subcommand("doctor", "Say what this machine offers, and what it lacks");
  add_run_options(run, request);
  add_build_options(building, request);
  add_bench_options(timing, request);
  add_model_options(inspection, request);
  for (const char* option : kPrecisionOptions) inspection.get_option(option)->group("");  // Hides it from the help.
  inspection.add_flag("--yaml", request.yaml, "Print only a YAML description, to save and edit")->excludes("--json");
  add_verify_options(verifying, request);
  add_eval_options(scoring, request);
  add_track_options(tracking, request);

  try {
    if (argc > 1 && argv[1][0] != '-' &&
        app.get_subcommands([&](const CLI::App* command) { return command->check_name(argv[1]); }).empty())
      throw InputError(
          fmt::format("there is no command '{}'; start with one, as in `lobula run MODEL PICTURE`", argv[1]));
    app.parse(argc, argv);
    // A picture's tiles run together, unless the user bounds the batch.
    if (!request.thresholds.tile || run.count("--batch") > 0) request.options.max_batch = request.batch;
    request.options.progress = show_progress;
    request.options.notice = note;
    request.options.calibration.timing_only = timing.parsed();
    if (inspection.parsed()) check_inspect(inspection);
    check(request, run.parsed());
    if (run.parsed()) refuse_as_folder("--out", request.out);
    refuse_as_folder("--openpose-json", request.openpose_json);
    if (scoring.parsed()) check_eval(request);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const std::runtime_error& error) {
    const auto commands = app.get_subcommands();
    note_error(error.what());
    note(fmt::format("See `lobula {}--help`.", commands.empty() ? "" : commands[0]->get_name() + " "));
    return kWrongUsage;
  }

  if (run.parsed()) return request.tensors.empty() ? run_pictures(request) : run_tensors(request);
  if (building.parsed()) return build(request);
  if (timing.parsed()) return bench(request);
  if (inspection.parsed()) return inspect(request);
  if (verifying.parsed()) return verify(request);
  if (scoring.parsed()) return eval(request);
  if (tracking.parsed()) return track(request);
  if (survey.parsed()) return doctor();
  note(app.help());
  return kWrongUsage;
}

}  // namespace
}  // namespace lobula::cli

int main(int argc, char** argv) {
  try {
    return lobula::cli::run_command_line(argc, argv);
  } catch (const std::bad_alloc&) {
    lobula::cli::note_error("out of memory; use a smaller --batch or --size");
  } catch (const std::exception& error) {
    lobula::cli::note_error(error.what());
  }
  return lobula::cli::kFailure;
}
