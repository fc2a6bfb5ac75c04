#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "service/failure.h"

namespace lobula::service {

/// The memory that all requests together may hold, as bodies and as decoded pictures.
class Budget {
 public:
  /// `advice` ends the refusal, as in ", or raise --flag".
  explicit Budget(std::size_t bytes, std::string advice = "") : limit_(bytes), advice_(std::move(advice)) {}

 private:
  friend class Lease;
  std::size_t limit_;
  std::string advice_;
  std::atomic<std::size_t> used_ = 0;
};

/// One request's part of a Budget.
class Lease {
 public:
  explicit Lease(Budget& budget) : budget_(&budget) {}
  Lease(Lease&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease() { budget_->used_ -= bytes_; }

  void grow(std::size_t bytes) {
    if ((budget_->used_ += bytes) > budget_->limit_) {
      budget_->used_ -= bytes;
      refuse(Code::Unavailable, "requests hold the server's limit of {} bytes; try again{}", budget_->limit_,
             budget_->advice_);
    }
    bytes_ += bytes;
  }

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

}  // namespace lobula::service
