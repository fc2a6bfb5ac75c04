#pragma once

#include <cstdint>
#include <string_view>

namespace lobula::hub {

/// Microseconds since 1970, in UTC.
using Time = std::int64_t;

constexpr Time kSecond = 1'000'000;
constexpr Time kEndOfTime = 253'402'300'800 * kSecond;  ///< The year 10000.

/// Both ends belong to it.
struct Period {
  Time from = 0;
  Time to = kEndOfTime;
};

Time now();

/// These throw a refusal that quotes `name`.
Time time_from_seconds(double seconds, std::string_view name);
Time parse_seconds(std::string_view text, std::string_view name);
/// ISO 8601, such as 2026-03-01 or 2026-03-01T09:30:00.5+01:00. Without a zone it is in UTC.
Time parse_date(std::string_view text, std::string_view name);

}  // namespace lobula::hub
