// GLib, Abseil and gRPC build their locks and queues on futexes and atomics, which ThreadSanitizer cannot see in code
// that it did not compile, so it would take every hand-over for a race. These wrappers, which the preset `threads`
// links into each program, tell it.
#include <dlfcn.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void __tsan_acquire(void* address);
void __tsan_release(void* address);

/// Laid out as a grpc_event, which fills both registers of a result.
struct Words {
  int kind;
  int success;
  void* tag;
};
constexpr int kCompleted = 2;

/// Defines a function that calls the library's own, releasing one address before that and acquiring one after it.
/// Each that is wrapped takes at most five words and returns at most two, all in registers.
#define LOBULA_WRAP(name, released, acquired)                                             \
  Words name(void* first, void* second, void* third, void* fourth, void* fifth) {         \
    static const auto own = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    if (void* address = (released)) __tsan_release(address);                              \
    const Words result = own(first, second, third, fourth, fifth);                        \
    if (void* address = (acquired)) __tsan_acquire(address);                              \
    return result;                                                                        \
  }

LOBULA_WRAP(g_mutex_lock, nullptr, first)
LOBULA_WRAP(g_mutex_unlock, first, nullptr)
LOBULA_WRAP(g_rec_mutex_lock, nullptr, first)
LOBULA_WRAP(g_rec_mutex_unlock, first, nullptr)
LOBULA_WRAP(g_cond_wait, second, second)
LOBULA_WRAP(g_cond_wait_until, second, second)

// From the thread that starts an operation to the one that is given its tag.
LOBULA_WRAP(grpc_call_start_batch, fourth, nullptr)
LOBULA_WRAP(grpc_completion_queue_next, nullptr, result.kind == kCompleted ? result.tag : nullptr)

// absl::Mutex and absl::CondVar, as Debian 12 names them.
LOBULA_WRAP(_ZN4absl7debian35Mutex4LockEv, nullptr, first)
LOBULA_WRAP(_ZN4absl7debian35Mutex6UnlockEv, first, nullptr)
LOBULA_WRAP(_ZN4absl7debian37CondVar4WaitEPNS0_5MutexE, second, second)
LOBULA_WRAP(_ZN4absl7debian37CondVar15WaitWithTimeoutEPNS0_5MutexENS0_8DurationE, second, second)
LOBULA_WRAP(_ZN4absl7debian37CondVar16WaitWithDeadlineEPNS0_5MutexENS0_4TimeE, second, second)
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
