#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "serve/support/failure.h"

namespace lobula::serve {

/// The memory that all requests together may hold, as bodies and as decoded pictures.
class Budget {
 public:
  explicit Budget(std::size_t bytes) : limit_(bytes) {}

 private:
  friend class Lease;
  std::size_t limit_;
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
      refuse(Code::Unavailable,
             "requests hold the server's limit of {} bytes; try again, or raise --max-request-memory", budget_->limit_);
    }
    bytes_ += bytes;
  }

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

}  // namespace lobula::serve
