#include "stream/outputs/chunks.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "stream/common.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

namespace fs = std::filesystem;

/// One for each folder of saved chunks, so that the next process finds it. Its parent is often open to all users.
fs::path open_folder_for(const ChunkSettings& settings) {
  return settings.open_folder /
         fmt::format("lobula-{}-{:08x}", geteuid(), g_str_hash(weakly_canonical(settings.folder).c_str()));
}

void make_private(const fs::path& folder) {
  std::error_code error;
  create_directories(folder.parent_path(), error);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat found {};
  if (lstat(folder.c_str(), &found) != 0 || !S_ISDIR(found.st_mode) || found.st_uid != geteuid())
    throw FileError(
        fmt::format("{} cannot be made, or is someone else's; give another folder for open chunks", folder.string()));
}

/// It has its name there only once a power cut can no longer take its bytes. Unlike write_file(), this holds no
/// chunk in memory, and the next try overwrites what a kill left.
std::error_code copy_to_disk(const fs::path& file, const fs::path& folder) {
  const fs::path partial = folder / ('.' + file.filename().string());
  std::error_code error;
  create_directories(folder, error);
  if (!error) copy_file(file, partial, fs::copy_options::overwrite_existing, error);
  if (!error) {
    const int copy = open(partial.c_str(), O_RDONLY | O_CLOEXEC);
    if (fsync(copy) != 0) error.assign(errno, std::generic_category());
    close(copy);
  }
  if (!error) rename(partial, folder / file.filename(), error);
  unlink(partial.c_str());
  return error;
}

}  // namespace

ChunkStore::ChunkStore(const ChunkSettings& settings)
    : archive_(settings.folder, "", settings.quota), open_folder_(open_folder_for(settings)) {
  make_private(open_folder_);
  DIR* folder = opendir(open_folder_.c_str());
  if (folder != nullptr) lock_.reset(folder, closedir);
  if (folder == nullptr || flock(dirfd(folder), LOCK_EX | LOCK_NB) != 0)
    throw FileError(
        fmt::format("another process saves chunks in {}; give each its own folder", settings.folder.string()));
  for (const fs::path& left : std::vector<fs::path>(fs::directory_iterator(open_folder_), {})) {
    if (!archive_.is_own(left.filename())) continue;
    if (is_empty(left)) {
      discard(left);
    } else {
      save(left, [left] { say(Level::Info, "Saved {}, which was left open", left.filename().string()); });
    }
  }
}

ChunkStore::~ChunkStore() {
  mover_.reset();
  rmdir(open_folder_.c_str());
}

fs::path ChunkStore::reserve() { return open_folder_ / archive_.reserve(""); }

void ChunkStore::discard(const fs::path& chunk) {
  unlink(chunk.c_str());
  archive_.release(chunk.filename());
}

void ChunkStore::save(const fs::path& chunk, const std::function<void()>& then) {
  mover_->post([this, chunk, then] {
    unsaved_.emplace_back(chunk, then);
    while (!unsaved_.empty()) {
      const auto [oldest, tell] = unsaved_.front();
      const std::error_code error = copy_to_disk(oldest, archive_.folder());
      const bool waits = error && unsaved_.size() <= kMostUnsavedChunks && access(oldest.c_str(), F_OK) == 0;
      if (error)
        say(Level::Error, "{} cannot be saved in {}, and {}: {}", oldest.filename().string(),
            archive_.folder().string(), waits ? "waits for the next try" : "is lost", error.message());
      if (waits) return;
      discard(oldest);
      unsaved_.pop_front();
      if (!error) tell();
    }
  });
}

Chunks::Chunks(const ChunkSettings& settings, Codec codec, ChunkStore& store, Clips::OnSaved on_saved)
    : settings_(settings), codec_(codec), store_(store), on_saved_(std::move(on_saved)) {}

void Chunks::keep() {
  const std::scoped_lock lock(mutex_);
  for (Chunk& chunk : open_) chunk.kept = true;
  keep_next_ = open_.empty();
}

std::pair<int, int> Chunks::count() const {
  const std::scoped_lock lock(mutex_);
  return {open_.size(), std::ranges::count(open_, true, &Chunk::kept)};
}

/// Chunks start and end at keyframes, so that none is missed between two.
void Chunks::write(const Packet& packet) {
  if (packet.is_key() && packet.time >= next_.value_or(0)) {
    const double start = next_ && packet.time < *next_ + settings_.period ? *next_ : packet.time;
    next_ = start + settings_.period;
    const fs::path file = store_.reserve();
    const std::scoped_lock lock(mutex_);
    open_.push_back({file, start + settings_.duration, std::exchange(keep_next_, false) || settings_.keep_all});
  }
  if (packet.is_key()) close_before(packet.time);
  for (Chunk& chunk : open_) {
    try {
      if (chunk.movie) {
        chunk.movie->write(packet);
      } else if (!chunk.failed) {
        make_private(chunk.file.parent_path());  // A logout may empty /dev/shm.
        chunk.movie = std::make_unique<Movie>(chunk.file, codec_, packet);
      }
    } catch (const std::exception& error) {
      say(Level::Error, "{} cannot be written: {}", chunk.file.string(), error.what());
      chunk.movie.reset();
      chunk.failed = true;
    }
  }
}

void Chunks::finish() {
  close_before(std::numeric_limits<double>::infinity());
  next_.reset();
}

void Chunks::close_before(double time) {
  while (!open_.empty() && open_.front().end <= time && (open_.front().movie || open_.front().failed)) {
    std::unique_lock lock(mutex_);
    Chunk chunk = std::move(open_.front());
    open_.pop_front();
    lock.unlock();
    try {
      if (chunk.movie) chunk.movie->finish();
    } catch (const std::exception& error) {
      say(Level::Error, "{} cannot be written: {}", chunk.file.string(), error.what());
      chunk.movie.reset();
    }
    if (!chunk.kept || !chunk.movie) {
      store_.discard(chunk.file);
      continue;
    }
    store_.save(chunk.file, [tell = on_saved_, name = chunk.file.filename().string(),
                             seconds = chunk.movie->seconds()] { tell(name, seconds); });
  }
}

}  // namespace lobula::stream
