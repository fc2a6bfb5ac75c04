#include "stream/flags.h"

#include "cli/flags.h"
#include "lobula/machine.h"
#include "service/access.h"
#include "stream/common.h"
#include "stream/config/config.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

using cli::add_text;

/// What must be known before the configuration file is read, and what changes every source.
struct Arguments {
  std::string first;
  ConfigOverrides overrides;
  std::string token_file;
  bool has_viewers = false;
  std::vector<std::function<void(SourceSettings&)>> changes;
};

template <class Value>
CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& placeholder, const std::string& help,
                       const std::function<void(const Value&)>& use) {
  return app.add_option_function<Value>(name, use, help)->type_name(placeholder);
}

/// CLI11's own would let "nan" through.
CLI::Validator within(double least, double most) {
  const auto problem = [=](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    return number >= least && number <= most ? ""
                                             : fmt::format("give a number from {} to {}, not {}", least, most, text);
  };
  return {problem, ""};
}

template <class Enum>
void add_word(CLI::App& app, const std::string& name, const std::vector<std::pair<std::string, Enum>>& words,
              const std::string& help, const std::function<void(Enum)>& use) {
  std::string list;
  for (const auto& word : words) list += (list.empty() ? "" : "|") + word.first;
  add_text(app, name, list, help, [=](const std::string& text) {
    for (const auto& [word, value] : words)
      if (word == CLI::detail::to_lower(text)) return use(value);
    throw InputError(fmt::format("{} takes {}, not '{}'", name, list, text));
  });
}

void add_acceleration(CLI::App& app, const std::string& name, Acceleration& target, const std::string& help) {
  add_word<Acceleration>(
      app, name,
      {{"auto", Acceleration::Auto}, {"hardware", Acceleration::Hardware}, {"software", Acceleration::Software}}, help,
      [&target](Acceleration wish) { target = wish; });
}

void add_list(CLI::App& app, const std::string& name, const std::string& help,
              const std::function<void(std::vector<std::string>)>& use) {
  add_text(app, name, "NAME,...", help, [use](const std::string& text) {
    std::vector<std::string> names = CLI::detail::split(text, ',');
    for (std::string& each : names) CLI::detail::trim(each);
    use(std::move(names));
  });
}

Size checked_size(const std::string& text, std::string_view flag) {
  const Size size = cli::parse_size(text, flag);
  if (std::min(size.width, size.height) < 2 || std::max(size.width, size.height) > kLongestSide)
    throw InputError(fmt::format("{} takes sides from 2 to {}, not {}", flag, kLongestSide, text));
  return size;
}

void add_source_flags(CLI::App& app, Arguments& arguments, Settings& settings) {
  app.option_defaults()->group("Sources");
  const auto set = [&arguments](auto member, auto value) {
    arguments.changes.emplace_back([=](SourceSettings& source) { source.*member = value; });
  };
  add_text(app, "--camera-size", "WxH", "Asked of a V4L2 or Argus camera (default 1280x720)",
           [=](const std::string& text) { set(&SourceSettings::size, checked_size(text, "--camera-size")); });
  add_value<double>(app, "--fps", "X", "Asked of a camera; frames beyond it are left out, from any source",
                    [=](double fps) { set(&SourceSettings::fps, fps); })
      ->check(within(0.001, 1000));
  app.add_flag_callback(
      "--loop", [=] { set(&SourceSettings::loop, true); }, "Start a file again at its end");
  app.add_flag_callback(
      "--real-time", [=] { set(&SourceSettings::real_time, true); },
      "Read a file at the speed at which it plays, as --rtsp and --window do");
  app.add_flag_callback(
      "--live", [=] { set(&SourceSettings::live, true); },
      "Treat each source as a camera: drop frames to keep up, and reconnect");
  add_word<Transport>(app, "--transport", {{"any", Transport::Any}, {"tcp", Transport::Tcp}, {"udp", Transport::Udp}},
                      "For RTSP cameras", [=](Transport transport) { set(&SourceSettings::transport, transport); });
  add_value<double>(app, "--timeout", "SECONDS", "Reconnect a camera that is silent for this long (default 5)",
                    [=](double seconds) { set(&SourceSettings::timeout, seconds); })
      ->check(within(0.01, 86400));
  add_value<double>(app, "--retry-interval", "SECONDS", "Between two attempts (default 2)", [=](double seconds) {
    set(&SourceSettings::retry_interval, seconds);
  })->check(within(0.001, 86400));
  add_value<int>(app, "--retries", "N", "Give a camera up after this many more attempts; by default never",
                 [=](int retries) { set(&SourceSettings::retries, retries); })
      ->check(within(0, 1e9));
  add_acceleration(app, "--decoder", settings.decoder, "By default hardware where there is some");
}

void add_inference_flags(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Model");
  cli::add_model_flags(app, settings.model.options);
  app.add_flag_callback(
      "--tune", [&] { settings.model.options.tune = true; }, "Time the best few GPU kernels first");
  app.add_option("--conf", settings.model.run.conf, "Keep objects that score above this")->type_name("X");
  app.add_option("--iou", settings.model.run.iou, "Drop boxes that overlap a better one by more")->type_name("X");
  add_list(app, "--classes", "Keep only these", [&](auto names) { settings.filter.classes = std::move(names); });
  app.add_option("--batch", settings.batch, "The most frames in one run; by default it suits the device")
      ->type_name("N")
      ->check(within(1, 1024));
  app.add_option("--skip", settings.skip, "Frames between two that the model sees; the tracker predicts those")
      ->type_name("N")
      ->check(within(0, 1e6));
  app.add_flag_callback(
      "--no-track", [&] { settings.tracking.enabled = false; }, "Give objects no ids");
}

void add_output_flags(CLI::App& app, Arguments& arguments, Settings& settings) {
  app.option_defaults()->group("Outputs");
  VideoSettings& video = settings.video;
  app.add_flag_callback(
      "--json", [&] { settings.json = "-"; }, "Print a line of JSON for each frame");
  add_text(app, "--record", "FILE", "Save the drawn video, as .mp4 or .mkv",
           [&](const std::string& file) { settings.recordings = {{file}}; });
  add_value<int>(app, "--rtsp", "PORT", "Serve the drawn video at rtsp://HOST:PORT/stream", [&](int port) {
    settings.rtsp = {port, settings.rtsp.value_or(RtspSettings{}).path};
  })->check(within(0, 65535));
  app.add_option("--http", settings.http_port, "Serve MJPEG, status, metrics and the list of sources")
      ->type_name("PORT")
      ->check(within(0, 65535));
  app.add_flag_callback(
      "--window", [&] { settings.window = true; }, "Show the drawn video");
  add_text(app, "--clips", "DIR", "Save video around each alert here", [&](const std::string& folder) {
    (settings.clips ? *settings.clips : settings.clips.emplace()).folder = folder;
  });
  app.add_flag_callback(
      "--blur", [&] { video.blur = true; }, "Make every object unrecognisable in the drawn video");
  add_list(app, "--blur-classes", "Likewise, for only these", [&](auto names) {
    video.blur = true;
    video.blur_classes = std::move(names);
  });
  app.add_flag_callback(
      "--tiled", [&] { video.tiled = true; }, "Show all sources side by side in one video");
  add_text(app, "--video-size", "WxH", "Of the drawn video; by default the source's",
           [&](const std::string& text) { video.size = checked_size(text, "--video-size"); });
  add_word<Codec>(app, "--codec", {{"h264", Codec::H264}, {"h265", Codec::H265}, {"mpeg4", Codec::Mpeg4}},
                  "By default h264", [&](Codec codec) { video.codec = codec; });
  app.add_option("--bitrate", video.bitrate, "Bits a second (default 4000000)")
      ->type_name("N")
      ->check(within(1e4, 1e8));
  add_acceleration(app, "--encoder", video.encoder, "By default hardware where there is some");
  app.add_option("--report-every", settings.report_every, "Log each source's rate this often")
      ->type_name("SECONDS")
      ->check(within(0, 1e9));
  app.add_option("--host", settings.host, "The address on which every port listens (default 127.0.0.1)")
      ->type_name("IP");
  app.add_option("--token-file", arguments.token_file, "Holds a token that every port demands; LOBULA_TOKEN does too")
      ->type_name("FILE");
}

/// Changes only what the flags name. Nothing after --help or --version.
std::optional<Arguments> parse(int argc, char** argv, Settings& settings) {
  Arguments arguments;
  CLI::App app("Runs a model on cameras and videos, with tracking, alerts and recording.", "lobula stream");
  app.set_version_flag("--version", fmt::format("lobula {}", version()));
  app.add_option("MODEL", arguments.first, "A model, or a configuration file: Lobula's, DeepStream's or MaskCam's")
      ->required()
      ->type_name("");
  app.add_option("SOURCE", arguments.overrides.sources,
                 "A file, /dev/videoN, an rtsp://, http://, v4l2:// or argus:// address, or a GStreamer description")
      ->type_name("");
  add_text(app, "--model", "MODEL", "In place of a configuration file's",
           [&](const std::string& text) { arguments.overrides.model = text; });
  add_source_flags(app, arguments, settings);
  add_inference_flags(app, settings);
  add_output_flags(app, arguments, settings);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  }
  arguments.has_viewers = app.count("--rtsp") + app.count("--window") > 0;
  arguments.overrides.live = app.count("--live") > 0;
  return arguments;
}

Settings settings_before_flags(const Arguments& arguments) {
  if (is_config_file(arguments.first)) {
    Config config = read_config(arguments.first, arguments.overrides);
    for (const std::string& note : config.notes) say(Level::Warning, "{}", note);
    return std::move(config.settings);
  }
  if (std::error_code unreadable; arguments.overrides.sources.empty() && !arguments.first.starts_with("hf:") &&
                                  !std::filesystem::exists(arguments.first, unreadable))
    throw InputError(fmt::format("{}: there is no such model or configuration file", arguments.first));
  if (!arguments.overrides.model.empty())
    throw InputError(fmt::format("--model goes with a configuration file, and {} is not one", arguments.first));
  Settings settings{.model = {arguments.first}};
  for (const std::string& address : arguments.overrides.sources) settings.sources.push_back({.address = address});
  return settings;
}

}  // namespace

std::optional<Settings> read_command_line(int argc, char** argv) {
  Settings settings;
  const std::optional<Arguments> arguments = parse(argc, argv, settings);
  if (!arguments) return std::nullopt;
  settings = settings_before_flags(*arguments);
  parse(argc, argv, settings);

  for (std::size_t i = 0; i < settings.sources.size(); ++i) {
    SourceSettings& source = settings.sources[i];
    const SourceKind kind = kind_of(source.address);
    if (source.name.empty()) source.name = std::to_string(i);
    for (const auto& change : arguments->changes) change(source);
    source.real_time |= arguments->has_viewers && kind == SourceKind::File;
  }
  for (const auto& change : arguments->changes) change(settings.later_sources);
  if (settings.sources.empty() && !settings.http_port) {
    refuse_unreadable_config(arguments->first);  // It was then taken for a model.
    throw InputError(
        "there is no source; give one, as in `lobula stream MODEL VIDEO.mp4`, or --http PORT to add some later");
  }
  if (const std::string token = service::read_token(arguments->token_file); !token.empty()) settings.token = token;
  settings.host = service::checked_address(settings.host);
  settings.model.options.notice = [](std::string_view sentence) { say(Level::Info, "{}", sentence); };
  validate(settings.model.options);
  validate(settings.model.run);
  return settings;
}

}  // namespace lobula::stream
