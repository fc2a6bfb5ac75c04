#pragma once

#include <functional>
#include <optional>

#include "stream/outputs/movie.h"
#include "stream/outputs/sink.h"

namespace lobula::stream {

/// All of a video in one file. An earlier recording of a camera cannot be made again, so it is never replaced.
class Recording final : public Sink {
 public:
  /// It logs a failure and calls `on_failure`. A live one then goes on in a new file, after a rest.
  Recording(std::filesystem::path file, Codec codec, bool live, std::function<void()> on_failure);

  bool is_listening() const override;
  void write(const Packet& packet) override;
  void finish() override;

 private:
  void attempt(const std::function<void()>& step);

  std::filesystem::path file_;
  Codec codec_;
  bool live_;
  std::function<void()> on_failure_;
  std::optional<Movie> movie_;
  double resumes_at_ = 0;  ///< On the steady clock.
};

}  // namespace lobula::stream
