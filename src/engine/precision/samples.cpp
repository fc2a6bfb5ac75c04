#include "engine/precision/samples.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "lobula/npy.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

bool is_npy(const fs::path& file) { return has_extension(file, ".npy"); }

std::vector<fs::path> files_in(const fs::path& folder, const Description& description) {
  std::vector<fs::path> pictures;
  std::vector<fs::path> tensors;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code ignored;
    if (entry.path().filename().string().starts_with('.') || !entry.is_regular_file(ignored)) continue;
    if (has_picture_extension(entry.path())) pictures.push_back(entry.path());
    if (is_npy(entry.path())) tensors.push_back(entry.path());
  }
  if (error) fail<FileError>("{}: the folder cannot be read: {}", folder.string(), error.message());
  std::vector<fs::path>& files = description.head ? pictures : tensors;
  if (files.empty() && description.head)
    fail<InputError>("{}: has no .jpg, .jpeg, .png or .webp file to calibrate on; its own folders are not searched",
                     folder.string());
  if (files.empty())
    fail<InputError>("{}: has no .npy file to calibrate the bare network on, and {} cannot run on pictures: {}",
                     folder.string(), description.source, description.why_no_head);
  if (!description.head && description.inputs.size() != 1)
    fail<InputError>("{}: .npy files calibrate a network of one input, not {}; use a calibration cache or Q/DQ nodes",
                     description.source, description.inputs.size());
  std::ranges::sort(files);
  return files;
}

/// At most `most` of the items, evenly spread.
template <class T>
std::vector<T> spread(const std::vector<T>& items, std::size_t most) {
  std::vector<T> chosen;
  const std::size_t count = std::min(items.size(), most);
  for (std::size_t i = 0; i < count; ++i) chosen.push_back(items[i * items.size() / count]);
  return chosen;
}

}  // namespace

Sample::Sample(const fs::path& file, const Engine& exact) {
  if (is_npy(file)) {
    inputs_[exact.description().inputs[0].name] = read_npy(file);
    try {
      outputs_ = exact.run_network(inputs_);
    } catch (const InputError& error) {
      fail<InputError>("{}: {}", file.string(), error.what());
    }
  } else {
    picture_ = read_picture(file);
    result_ = run_picture(exact);
  }
}

Result Sample::run_picture(const Engine& engine) const {
  return engine.run(std::array{picture_.value().view()}, Agreement::run_options(engine.description().head.value()))
      .at(0);
}

void Sample::compare(const Engine& engine, Agreement& agreement) const {
  if (picture_) {
    agreement.add(result_, run_picture(engine), engine.description().head.value());
  } else {
    agreement.add(outputs_, engine.run_network(inputs_));
  }
}

double Sample::weight(const Description& description) const {
  if (!picture_) return 1;
  Agreement with_itself;
  with_itself.add(result_, result_, description.head.value());
  return with_itself.weight();
}

std::vector<Sample> run_folder(const fs::path& folder, const Engine& exact, const ModelOptions& options) {
  const std::vector<fs::path> all = files_in(folder, exact.description());
  const std::vector<fs::path> files = spread(all, limits::kCalibrationFiles);
  const std::vector<fs::path> measured = spread(files, limits::kMeasuredFiles);
  if (files.size() < all.size() && options.notice)
    options.notice(fmt::format("{}: calibrating on {} of its {} files", folder.string(), files.size(), all.size()));

  std::vector<Sample> samples;
  std::vector<std::string> problems;
  for (std::size_t i = 0; i < files.size(); ++i) {
    try {
      Sample sample(files[i], exact);
      if (samples.empty() || std::ranges::binary_search(measured, files[i])) samples.push_back(std::move(sample));
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    } catch (const FileError& error) {
      problems.emplace_back(error.what());
    }
    if (options.progress) options.progress("calibrating", i + 1, files.size());
  }
  if (samples.empty())
    fail<InputError>("{}: has no readable file to calibrate on; the first is {}", folder.string(), problems.front());
  if (!problems.empty() && options.notice)
    options.notice(fmt::format("Calibration passes over {} of {} files; the first is {}", problems.size(), files.size(),
                               problems.front()));
  return samples;
}

std::string count_samples(std::size_t count, const Description& description) {
  return fmt::format("{} {}{}", count, description.head ? "picture" : "tensor", count == 1 ? "" : "s");
}

}  // namespace lobula
