// What Debian's headers and static libraries take from glibc 2.28 and later, in terms of what 2.27 has.
// Each has its own name here, and glibc's as its symbol, so that it does not meet the headers' declaration.

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#define STANDS_FOR(symbol) __asm__(symbol) __attribute__((visibility("hidden")))

// Zero is always right: it makes libstdc++ count references atomically.
char single_threaded STANDS_FOR("__libc_single_threaded") = 0;

// Debian compiles libjpeg.a and libpng.a for programs. A module can hold them only if `stderr` lies within it.
extern FILE standard_error_stream __asm__("_IO_2_1_stderr_");
FILE* standard_error STANDS_FOR("stderr") = &standard_error_stream;

std::uint32_t random_word() STANDS_FOR("arc4random");
std::uint32_t random_word() {
  std::uint32_t word = 0;
  if (getentropy(&word, sizeof word) != 0) std::abort();
  return word;
}

/// For SQLite. On a 64-bit system the two are the same, and glibc too reads every third argument as a pointer.
int control_file(int descriptor, int command, ...) STANDS_FOR("fcntl64");
int control_file(int descriptor, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return fcntl(descriptor, command, argument);
}

/// The deadline moves to the wall's clock, as it did in the libstdc++ of those systems.
int wait_until(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline)
    STANDS_FOR("pthread_cond_clockwait");
int wait_until(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline) {
  constexpr long kSecond = 1'000'000'000;
  timespec now{};
  timespec wall{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);
  const long nanoseconds = kSecond + wall.tv_nsec + deadline->tv_nsec - now.tv_nsec;
  wall.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / kSecond;
  wall.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &wall);
}
