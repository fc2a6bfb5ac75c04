#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>
#include <optional>
#include <thread>

#include "commands.h"
#include "console.h"
#include "json.h"
#include "lobula/draw.h"
#include "lobula/error.h"
#include "output_folder.h"

namespace lobula::cli {
namespace {

namespace fs = std::filesystem;

/// How many pictures are being decoded, and how many drawn, beside the batch that is running.
std::size_t window() { return std::clamp(std::thread::hardware_concurrency() / 2, 2U, 8U); }

/// Errors that cost one picture, not the run.
struct Failures {
  std::size_t count = 0;

  void report(std::string_view message) {
    note_error(message);
    ++count;
  }
};

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::size_t others = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    if (std::error_code ignored; has_picture_extension(entry.path()) && !entry.is_directory(ignored)) {
      files.push_back(entry.path());
    } else {
      ++others;
    }
  }
  if (error) throw FileError(fmt::format("{}: the folder cannot be read: {}", folder.string(), error.message()));
  if (files.empty())
    throw FileError(fmt::format(
        "{}: the folder has no .jpg, .jpeg, .png or .webp file; its own folders are not searched", folder.string()));
  if (others > 0)
    note(fmt::format("{}: passing over {} besides the .jpg, .jpeg, .png and .webp files", folder.string(),
                     count_of(others, "item")));
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> list_pictures(const std::vector<std::string>& inputs, Failures& failures) {
  std::vector<fs::path> files;
  for (const std::string& input : inputs) {
    try {
      std::ranges::move(cli::list_pictures({input}), std::back_inserter(files));
    } catch (const Error& error) {
      failures.report(error.what());
    }
  }
  return files;
}

struct Decoded {
  fs::path path;
  Picture picture;
};

/// Decodes a few files ahead of their use.
class Reader {
 public:
  Reader(std::span<const fs::path> files, Failures& failures) : files_(files), failures_(failures) {}

  /// The next `count` pictures that can be read, in order; fewer at the end.
  std::vector<Decoded> next(std::size_t count) {
    std::vector<Decoded> batch;
    for (; batch.size() < count && done_ < files_.size(); ++done_) {
      while (ahead_.size() <= window() && done_ + ahead_.size() < files_.size())
        ahead_.push_back(std::async(std::launch::async, read_picture, files_[done_ + ahead_.size()]));
      try {
        batch.push_back({files_[done_], ahead_.front().get()});
      } catch (const Error& error) {
        failures_.report(error.what());
      }
      ahead_.pop_front();
    }
    return batch;
  }

  std::size_t done() const { return done_; }

 private:
  std::span<const fs::path> files_;
  Failures& failures_;
  std::deque<std::future<Picture>> ahead_;
  std::size_t done_ = 0;
};

/// A per-pixel map as it is, for other programs: a matte's opacity from 0 to 255, or each pixel's class. Classes past
/// 255 need colours, whose red, green and blue are the number's bytes from the lowest.
Picture map_picture(const Result& result) {
  const bool wide = !result.class_map.empty() && std::ranges::max(result.class_map) > 255;
  Picture map(result.width, result.height, wide ? PixelFormat::Rgb : PixelFormat::Grey);
  std::uint8_t* next = map.row(0);
  for (const float opacity : result.matte) *next++ = static_cast<std::uint8_t>(std::lrint(255 * opacity));
  for (const std::int32_t id : result.class_map)
    for (int byte = 0; byte < bytes_per_pixel(map.format()); ++byte)
      *next++ = static_cast<std::uint8_t>(id >> 8 * byte);
  return map;
}

/// Draws and saves pictures while the next ones run.
class Writer {
 public:
  Writer(const fs::path& folder, const std::vector<fs::path>& inputs, Failures& failures)
      : folder_path_(folder), folder_(folder, inputs), failures_(failures) {}

  void save(Decoded decoded, Result result) {
    fs::path name = decoded.path.filename();
    if (!has_picture_extension(name)) name += ".jpg";
    wait_until(window() - 1);
    const auto work = [](const fs::path& path, const fs::path& map_path, const Picture& picture, const Result& found) {
      write_picture(path, draw(picture, found));
      if (!map_path.empty()) write_picture(map_path, map_picture(found));
      return path;
    };
    const fs::path path = folder_.claim(name);
    const std::string ending = !result.matte.empty() ? "-matte.png" : !result.class_map.empty() ? "-classes.png" : "";
    const fs::path map_path = ending.empty() ? fs::path() : folder_.claim(path.stem() += ending);
    pending_.push_back(
        std::async(std::launch::async, work, path, map_path, std::move(decoded.picture), std::move(result)));
  }

  void finish() {
    wait_until(0);
    if (saved_ == 1) note(fmt::format("Saved {}", last_saved_.string()));
    if (saved_ > 1) note(fmt::format("Saved {} pictures in {}", saved_, folder_path_.string()));
  }

 private:
  void wait_until(std::size_t still_pending) {
    for (; pending_.size() > still_pending; pending_.pop_front()) {
      try {
        last_saved_ = pending_.front().get();
        ++saved_;
      } catch (const Error& error) {
        failures_.report(error.what());
      }
    }
  }

  fs::path folder_path_;
  OutputFolder folder_;
  Failures& failures_;
  std::deque<std::future<fs::path>> pending_;
  fs::path last_saved_;
  std::size_t saved_ = 0;
};

std::string to_text(const Detection& found) {
  std::string text = fmt::format("{:<16} {:.3f}  ", found.name, found.score);
  if (const std::optional<OrientedBox>& box = found.xywhr)
    return text + fmt::format("{:.1f}x{:.1f} at ({:.1f}, {:.1f}), turned by {:.3f} rad", box->width, box->height,
                              box->x, box->y, box->angle);
  text += fmt::format("[{:.1f}, {:.1f}, {:.1f}, {:.1f}]", found.box[0], found.box[1], found.box[2], found.box[3]);
  if (!found.keypoints.empty()) text += "  " + count_of(found.keypoints.size(), "keypoint");
  if (found.mask) text += "  mask of " + count_of(found.mask->area(), "pixel");
  return text;
}

std::string to_text(const fs::path& path, const Result& result, std::string_view task) {
  std::string text = fmt::format("{}: {}x{}", path.string(), result.width, result.height);
  if (task == "matte") {
    const double opacity = std::reduce(result.matte.begin(), result.matte.end(), 0.0);
    return text + fmt::format(", {:.1f}% foreground", 100 * opacity / static_cast<double>(result.matte.size()));
  }
  if (task != "classify" && task != "semantic") text += ", " + count_of(result.detections.size(), "object");
  for (const Detection& found : result.detections) text += "\n  " + to_text(found);
  for (const auto& [id, name, score] : result.classes)
    text += task == "semantic" ? fmt::format("\n  {:<16} {:5.1f}%", name, 100 * score)
                               : fmt::format("\n  {:<24} {:.3f}", name, score);
  return text;
}

void save_text(const fs::path& path, const std::string& text, Failures& failures) {
  try {
    write_file(path, text + '\n');
  } catch (const FileError& error) {
    failures.report(error.what());
  }
}

/// Wall-clock time, so it includes whatever decoding and saving the network had to wait for.
class Timings {
 public:
  explicit Timings(double loading) : loading_(loading) {}

  void count_batch(std::size_t pictures) {
    all_seconds_ = clock_.seconds();
    all_ += pictures;
    if (first_ > 0) return;
    first_ = pictures;
    first_seconds_ = all_seconds_;
  }

  void report() const {
    if (all_ == 0) return;
    std::string text =
        fmt::format("Loading took {}, the first {} {} (with compiling)", duration_text(loading_),
                    first_ == 1 ? "picture" : count_of(first_, "picture"), duration_text(first_seconds_));
    if (const std::size_t later = all_ - first_; later > 0)
      text += fmt::format(", and each later one {} (mean of {})",
                          duration_text((all_seconds_ - first_seconds_) / static_cast<double>(later)), later);
    note(text + '.');
  }

 private:
  Stopwatch clock_;
  double loading_ = 0;
  double first_seconds_ = 0;
  double all_seconds_ = 0;
  std::size_t first_ = 0;
  std::size_t all_ = 0;
};

}  // namespace

std::vector<fs::path> list_pictures(const std::vector<std::string>& inputs) {
  std::vector<fs::path> files;
  for (const std::string& input : inputs) {
    std::error_code error;
    const bool is_folder = fs::is_directory(input, error);
    if (error) throw FileError(fmt::format("{}: {}; check the path", input, error.message()));
    std::ranges::move(is_folder ? pictures_in(input) : std::vector<fs::path>{input}, std::back_inserter(files));
  }
  return files;
}

int run_pictures(const Request& request) {
  Failures failures;
  const std::vector<fs::path> files = list_pictures(request.inputs, failures);
  if (files.empty()) return kFailure;

  const Stopwatch loading;
  const Model model(request.model, request.options);
  Timings timings(loading.seconds());
  note_device(model.device());

  std::optional<OutputFolder> keypoint_files;
  if (!request.openpose_json.empty()) {
    if (const auto& head = model.description().head; head && head->keypoints == 0)
      throw InputError(fmt::format("{} finds no keypoints; leave out --openpose-json", request.model));
    keypoint_files.emplace(request.openpose_json, files);
  }

  Reader reader(files, failures);
  std::optional<Writer> writer;
  if (!request.out.empty()) writer.emplace(request.out, files, failures);
  for (auto batch = reader.next(request.batch); !batch.empty(); batch = reader.next(request.batch)) {
    std::vector<PictureView> views(batch.size());
    std::ranges::transform(batch, views.begin(), &Decoded::picture);
    std::vector<Result> results = model.run(views, request.thresholds);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      print(request.json ? to_json(batch[i].path, results[i])
                         : to_text(batch[i].path, results[i], model.description().task));
      if (results[i].truncated)
        note(fmt::format(
            "{}: only the best {} objects are listed; raise --conf, or max_detections in a YAML description",
            batch[i].path.string(), results[i].detections.size()));
      if (keypoint_files)
        save_text(keypoint_files->claim(batch[i].path.stem().string() + "_keypoints.json"),
                  to_openpose_json(results[i]), failures);
      if (writer) writer->save(std::move(batch[i]), std::move(results[i]));
    }
    timings.count_batch(batch.size());
    show_progress("pictures", reader.done(), files.size());
  }
  if (writer) writer->finish();
  if (failures.count > 0 && files.size() > 1)
    note(fmt::format("{} could not be read or written; see above.", count_of(failures.count, "file")));
  timings.report();
  return failures.count == 0 ? kSuccess : kFailure;
}

}  // namespace lobula::cli
