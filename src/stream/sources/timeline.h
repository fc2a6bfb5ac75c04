// When a source's frames happen, and which of them are used.
#pragma once

#include <algorithm>
#include <optional>

namespace lobula::stream {

/// Makes one rising time, in seconds, of timestamps that may be missing, jump, or start again.
class Timeline {
 public:
  /// The next timestamp has nothing to do with the last.
  void cut() { offset_.reset(); }

  /// `arrival` is the steady clock's time for a live source, and nothing for a file.
  double place(std::optional<double> timestamp, std::optional<double> arrival) {
    double time = !last_ ? 0 : *last_ + (arrival ? *arrival - last_arrival_ : step_);
    if (timestamp) {
      const double stamped = *timestamp + offset_.value_or(0);
      const bool jumps = stamped < last_.value_or(0) - kLargestStepBack || (arrival && stamped > time + kLargestLead);
      if (offset_ && !jumps) time = stamped;
      offset_ = time - *timestamp;
    }
    if (last_ && time > *last_) step_ = time - *last_;
    last_ = last_ ? std::max(time, *last_ + kSmallestStep) : time;
    last_arrival_ = arrival.value_or(0);
    return *last_;
  }

 private:
  static constexpr double kSmallestStep = 0.001;
  static constexpr double kLargestStepBack = 1;
  static constexpr double kLargestLead = 5;

  std::optional<double> offset_;
  std::optional<double> last_;
  double last_arrival_ = 0;
  double step_ = 1.0 / 30;
};

/// Leaves out the frames beyond a rate. Jitter in a stream of just that rate costs no frame.
class RateLimit {
 public:
  explicit RateLimit(double fps) : fps_(fps) {}

  bool admits(double time) {
    credit_ = std::min(credit_ + (time - last_) * fps_, 2.0);
    last_ = time;
    if (credit_ < 1) return false;
    --credit_;
    return true;
  }

 private:
  double fps_;
  double last_ = 0;
  double credit_ = 1.45;
};

}  // namespace lobula::stream
