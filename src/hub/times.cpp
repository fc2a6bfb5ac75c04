#include "hub/times.h"

#include <chrono>
#include <cmath>

#include "service/failure.h"
#include "service/text.h"

namespace lobula::hub {
namespace {

/// Takes text apart from its front.
struct Reader {
  bool skip(std::string_view any_of) {
    const bool found = !rest.empty() && any_of.find(rest.front()) != std::string_view::npos;
    if (found) rest.remove_prefix(1);
    return found;
  }

  void expect(std::string_view any_of) { failed |= !skip(any_of); }

  int number(std::size_t digits, unsigned most) {
    const auto value = service::parse_number<unsigned>(rest.substr(0, digits));
    failed |= rest.size() < digits || !value || *value > most;
    rest.remove_prefix(std::min(digits, rest.size()));
    return static_cast<int>(value.value_or(0));
  }

  std::string_view rest;
  bool failed = false;
};

Time read_time_of_day(Reader& reader) {
  Time time = kSecond * 3600 * reader.number(2, 23);
  reader.expect(":");
  time += kSecond * 60 * reader.number(2, 59);
  if (reader.skip(":")) time += kSecond * reader.number(2, 60);
  if (reader.skip("."))
    for (Time unit = kSecond / 10; reader.rest.find_first_of("0123456789") == 0; unit /= 10)
      time += unit * reader.number(1, 9);
  return time;
}

/// A + that was not escaped in a query arrives as a space.
Time read_zone(Reader& reader) {
  const bool is_behind = reader.rest.starts_with('-');
  if (reader.skip("Zz") || !reader.skip("+- ")) return 0;
  Time offset = kSecond * 3600 * reader.number(2, 23);
  if (reader.skip(":") || !reader.rest.empty()) offset += kSecond * 60 * reader.number(2, 59);
  return is_behind ? -offset : offset;
}

}  // namespace

Time now() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1); }

Time time_from_seconds(double seconds, std::string_view name) {
  if (!(seconds >= 0 && seconds * kSecond < kEndOfTime))
    service::reject("{} must be in seconds since 1970, and before the year 10000", name);
  return std::llround(seconds * kSecond);
}

Time parse_seconds(std::string_view text, std::string_view name) {
  return time_from_seconds(service::parse_number<double>(text).value_or(-1), name);
}

Time parse_date(std::string_view text, std::string_view name) {
  namespace chrono = std::chrono;
  Reader reader{text};
  const chrono::year year(reader.number(4, 9999));
  reader.expect("-");
  const chrono::month month(reader.number(2, 12));
  reader.expect("-");
  const chrono::year_month_day date(year, month, chrono::day(reader.number(2, 31)));
  Time time = 0;
  if (reader.skip("Tt ")) {
    time = read_time_of_day(reader);
    time -= read_zone(reader);
  }
  if (reader.failed || !reader.rest.empty() || !date.ok())
    service::reject("{} must be a date such as 2026-03-01 or 2026-03-01T09:30:00+01:00", name);
  return chrono::sys_days(date).time_since_epoch() / chrono::microseconds(1) + time;
}

}  // namespace lobula::hub
