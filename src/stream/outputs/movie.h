#pragma once

#include <filesystem>

#include "stream/outputs/packet.h"

namespace lobula::stream {

/// Makes the folder, and throws unless a Movie of this name could be written.
void prepare_movie(const std::filesystem::path& file);

/// A fragmented MP4 or a Matroska file, which plays up to its last second even if it is never finished.
class Movie {
 public:
  /// `first` is a keyframe. An `endless` one has no index, which would grow in memory.
  Movie(std::filesystem::path file, Codec codec, const Packet& first, bool endless = false);

  void write(const Packet& packet);
  void finish();

  const std::filesystem::path& file() const { return file_; }
  double start() const { return start_; }
  double seconds() const { return last_ - start_; }

 private:
  std::filesystem::path file_;
  Chain chain_;
  double start_;
  double last_;
};

}  // namespace lobula::stream
