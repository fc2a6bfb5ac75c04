// MOTChallenge's text: a line of `frame,id,left,top,width,height,score,...` for each box.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "lobula/track.h"

namespace lobula {
namespace {

constexpr double kLastFrame = 1e12;
constexpr std::string_view kSpace = " \t";
constexpr std::string_view kLayout = "a line is frame,id,left,top,width,height,score";

struct Row {
  std::int64_t frame = 0;
  std::array<float, 4> box{};
  float score = 1;
};

/// The first seven. Fields are parted by semicolons, else commas, else tabs or spaces, and may be quoted.
std::vector<std::string_view> fields_of(std::string_view line) {
  const auto has = [&](char letter) { return line.find(letter) != std::string_view::npos; };
  const std::string_view separators = has(';') ? ";" : has(',') ? "," : kSpace;
  std::vector<std::string_view> fields;
  while (!line.empty() && fields.size() < 7) {
    const std::size_t end = std::min(line.find_first_of(separators), line.size());
    fields.push_back(trimmed(line.substr(0, end), " \t\""));
    line = trimmed(line.substr(std::min(end + 1, line.size())));
  }
  return fields;
}

/// A spreadsheet that parts fields by semicolons writes a comma for the decimal point.
std::optional<double> number_of(std::string_view field) {
  std::string text(field.substr(field.starts_with('+') ? 1 : 0));
  std::replace(text.begin(), text.end(), ',', '.');
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

Row row_of(const std::vector<std::string_view>& fields) {
  if (fields.size() < 6) fail<InputError>("it has {} of the 6 fields that are needed; {}", fields.size(), kLayout);
  const auto number = [&](std::size_t index, std::string_view name) {
    const std::optional<double> value = number_of(fields[index]);
    if (!value) fail<InputError>("its {}, '{:.30}', is not a number; {}", name, fields[index], kLayout);
    return *value;
  };
  const double frame = number(0, "frame");
  if (frame < 0 || frame > kLastFrame || frame != std::floor(frame))
    fail<InputError>("its frame, {}, is not a whole number from 0 to {:g}; {}", frame, kLastFrame, kLayout);
  const double left = number(2, "left");
  const double top = number(3, "top");
  const double width = number(4, "width");
  const double height = number(5, "height");
  if (width < 0 || height < 0) fail<InputError>("its size, {}x{}, is negative; {}", width, height, kLayout);
  return {static_cast<std::int64_t>(frame),
          {static_cast<float>(left), static_cast<float>(top), static_cast<float>(left + width),
           static_cast<float>(top + height)},
          fields.size() > 6 && !fields[6].empty() ? static_cast<float>(number(6, "score")) : 1};
}

bool is_heading(const std::vector<std::string_view>& fields) {
  return fields.size() >= 6 && std::none_of(fields.begin(), fields.end(), number_of);
}

std::vector<Row> read_rows(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, limits::kAnnotationFileBytes);
  if (bytes.find('\0') != std::string::npos)
    fail<InputError>("{}: it is not plain text; save the detections as UTF-8, where {}", path.string(), kLayout);
  std::string_view text = without_byte_order_mark(bytes);
  std::vector<Row> rows;
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
    const std::string_view line = trimmed(whole.substr(0, whole.find('#')));
    if (trimmed(line, " \t,;").empty()) continue;
    const std::vector<std::string_view> fields = fields_of(line);
    try {
      if (!rows.empty() || !is_heading(fields)) rows.push_back(row_of(fields));
    } catch (const InputError& error) {
      fail<InputError>("{}, line {}: {}", path.string(), number, error.what());
    }
  }
  // The format has -1 for a field that is not used.
  if (std::all_of(rows.begin(), rows.end(), [](const Row& row) { return row.score == -1; }))
    for (Row& row : rows) row.score = 1;
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.frame < b.frame; });
  return rows;
}

}  // namespace

MotTracks track_mot_file(const std::filesystem::path& path, double frames_per_second, const TrackerOptions& options) {
  if (!(frames_per_second >= 0.001 && frames_per_second <= 10'000))
    fail<InputError>("the frame rate is {}; give from 0.001 to 10000 frames a second", frames_per_second);
  Tracker tracker(options);
  const std::vector<Row> rows = read_rows(path);
  if (rows.empty()) return {};
  MotTracks made{.frames = rows.back().frame - rows.front().frame + 1, .detections = std::ssize(rows)};
  std::vector<Detection> detections;
  auto row = rows.begin();
  for (std::int64_t frame = row->frame; row != rows.end();) {
    detections.clear();
    for (; row != rows.end() && row->frame == frame; ++row)
      detections.push_back({.score = row->score, .box = row->box});
    std::vector<Track> tracks;
    try {
      tracks = tracker.update(detections, static_cast<double>(frame) / frames_per_second);
    } catch (const InputError& error) {
      fail<InputError>("{}, frame {}: {}", path.string(), frame, error.what());
    }
    for (const Track& track : tracks) {
      const auto& [left, top, right, bottom] = track.box;
      made.text += fmt::format("{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.4g},-1,-1,-1\n", frame, track.id, left, top,
                               right - left, bottom - top, track.score);
      made.tracks = std::max(made.tracks, track.id);
    }
    // Once nothing is reported, further empty frames would change nothing.
    frame = detections.empty() && tracks.empty() ? row->frame : frame + 1;
  }
  return made;
}

}  // namespace lobula
