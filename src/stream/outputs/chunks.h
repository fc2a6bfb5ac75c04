// Overlapping files that are written in RAM, and reach the disk only if they are kept.
#pragma once

#include <deque>
#include <list>
#include <optional>

#include "service/workers.h"
#include "stream/outputs/clips.h"

namespace lobula::stream {

/// Where the chunks of all sources lie.
class ChunkStore {
 public:
  /// Saves the chunks that a killed process left open.
  explicit ChunkStore(const ChunkSettings& settings);
  ~ChunkStore();

  /// For a new chunk, in the folder of open ones.
  std::filesystem::path reserve();
  void discard(const std::filesystem::path& chunk);
  /// Returns at once, since a slow disk would cost frames. `then` is called once it is saved. A chunk that the disk
  /// refuses is tried again with the next.
  void save(const std::filesystem::path& chunk, const std::function<void()>& then);

 private:
  Archive archive_;
  std::filesystem::path open_folder_;
  std::shared_ptr<void> lock_;
  std::deque<std::pair<std::filesystem::path, std::function<void()>>> unsaved_;  ///< Only the mover uses it.
  std::optional<service::Workers> mover_{1};
};

class Chunks final : public Sink {
 public:
  Chunks(const ChunkSettings& settings, Codec codec, ChunkStore& store, Clips::OnSaved on_saved);

  /// Any thread may call these two.
  void keep();
  /// Those that are open, and those of them that are kept.
  std::pair<int, int> count() const;

  void write(const Packet& packet) override;
  void idle(double time) override { close_before(time - kLateFrames); }
  void finish() override;

 private:
  static constexpr double kLateFrames = 2;

  struct Chunk {
    std::filesystem::path file;
    double end = 0;
    bool kept = false;
    std::unique_ptr<Movie> movie;
    bool failed = false;
  };

  void close_before(double time);

  const ChunkSettings& settings_;
  Codec codec_;
  ChunkStore& store_;
  Clips::OnSaved on_saved_;
  std::optional<double> next_;

  mutable std::mutex mutex_;  ///< For changes to the list, for `kept`, and for the last.
  std::list<Chunk> open_;
  bool keep_next_ = false;  ///< An alert may come while no chunk is open.
};

}  // namespace lobula::stream
