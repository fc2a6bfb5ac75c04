#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

namespace lobula::stream {

/// Passes each value to all who listen, on the sender's thread. Calls never overlap.
template <class Value>
class Broadcast {
 public:
  using Listener = std::function<void(const Value&)>;

  /// Until the result is destroyed, which waits for a call that is under way. It may outlive the broadcast.
  [[nodiscard]] std::shared_ptr<void> listen(Listener listener) {
    const std::scoped_lock lock(state_->mutex);
    const auto place = state_->listeners.insert(state_->listeners.end(), std::move(listener));
    return {&*place, [state = state_, place](void* /*listener*/) {
              const std::scoped_lock leaving(state->mutex);
              state->listeners.erase(place);
            }};
  }

  void send(const Value& value) const {
    const std::scoped_lock lock(state_->mutex);
    for (const Listener& listener : state_->listeners) listener(value);
  }

 private:
  struct State {
    std::mutex mutex;
    std::list<Listener> listeners;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace lobula::stream
