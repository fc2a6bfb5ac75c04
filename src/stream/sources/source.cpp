#include "stream/sources/source.h"

#include "stream/common.h"
#include "stream/sources/origin.h"

namespace lobula::stream {

using State = SourceStatus::State;

void check_source(const SourceSettings& source) {
  try {
    const SourceKind kind = kind_of(source.address);
    if (kind == SourceKind::V4l2) return require_element("v4l2src");  // The camera may be plugged in later.
    const Connection unstarted(source, {}, false);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw UnusableSource(fmt::format("{}: {}", without_password(source.address), error.what()));
  }
}

Source::Source(SourceSettings settings, Decoding decoding, Outlets outlets)
    : settings_(std::move(settings)),
      decoding_(std::move(decoding)),
      outlets_(std::move(outlets)),
      limit_(settings_.fps),
      status_{.name = settings_.name,
              .address = without_password(settings_.address),
              .live = is_live(settings_).value_or(false)},
      thread_([this](const std::stop_token& stop) {
        run(stop);
        done_ = true;
      }) {}

SourceStatus Source::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void Source::run(const std::stop_token& stop) {
  while (!stop.stop_requested() && status_.state != State::Failed) {
    try {
      read_once(stop);
      if (stop.stop_requested() || (settings_.loop && has_frames_)) continue;
      if (!has_frames_) throw Error("it ended with no frame");
      if (status_.live) throw Error("its stream has ended");
      const std::scoped_lock lock(mutex_);
      status_.state = State::Ended;
      return;
    } catch (const NeedsSoftware& reason) {
      decoding_.no_nvdec = reason.what();
      if (has_frames_ && !status_.live) on_failure(fmt::format("{}; use --decoder software", reason.what()), true);
    } catch (const LastingError& error) {
      // A camera that has worked may send anything while it restarts.
      status_.decoded > 0 ? retry(error.what(), stop) : on_failure(error.what(), true);
    } catch (const std::exception& error) {
      retry(error.what(), stop);
    }
  }
}

void Source::retry(const std::string& problem, const std::stop_token& stop) {
  ++failures_in_a_row_;
  on_failure(problem, !status_.live || (settings_.retries && failures_in_a_row_ > *settings_.retries));
  if (status_.state != State::Failed) sleep(settings_.retry_interval, stop);
}

void Source::read_once(const std::stop_token& stop) {
  has_frames_ = false;
  timeline_.cut();
  Connection connection(settings_, decoding_, failures_in_a_row_ % 2 == 1);
  try {
    connection.start([&](std::optional<double> timestamp, const std::function<Decoded()>& fetch) {
      on_frame(connection, timestamp, fetch, stop);
    });
    if (const std::scoped_lock lock(mutex_); connection.is_live()) status_.live = true;
    while (!stop.stop_requested() && connection.read()) {
    }
  } catch (const LastingError&) {
    throw;
  } catch (const Error&) {
    connection.check_streams();
    throw;
  }
}

void Source::on_frame(const Connection& connection, std::optional<double> timestamp,
                      const std::function<Decoded()>& fetch, const std::stop_token& stop) {
  const bool paced = settings_.real_time || (status_.live && connection.kind() == SourceKind::File);
  time_ = timeline_.place(timestamp, status_.live && !paced ? std::optional(steady_seconds()) : std::nullopt);
  if (paced) {
    // After a hold-up, it goes on from where it is.
    started_ = std::max(started_.value_or(steady_seconds() - time_), steady_seconds() - time_ - 1);
    sleep(*started_ + time_ - steady_seconds(), stop);
  }
  has_frames_ = true;
  if (seen_++ % settings_.keep_every != 0 || (limit_ && !limit_->admits(time_))) return;

  auto [picture, pixels] = fetch();
  const Size size{picture.width, picture.height};
  if (status_.state != State::Running) {
    on_first_frame(connection, size);
  } else if (size != status_.size) {
    say(Level::Info, "Source {} has changed from {} to {}", settings_.name, to_string(status_.size), to_string(size));
  }
  const double rate = connection.declared_rate() / settings_.keep_every;
  outlets_.frame({.source = settings_.name,
                  .number = status_.decoded,
                  .time = time_,
                  .timestamp = unix_seconds(),
                  .fps = std::min(rate, settings_.fps.value_or(rate)),
                  .live = status_.live,
                  .picture = picture,
                  .pixels = std::move(pixels)});
  const std::scoped_lock lock(mutex_);
  status_.size = size;
  ++status_.decoded;
}

void Source::on_first_frame(const Connection& connection, Size size) {
  const std::string decoder = connection.decoder();
  std::string how = decoder.empty() ? "" : ", decoded by " + decoder;
  if (connection.decodes_in_software()) {
    const std::string why = decoding_.no_nvdec.empty() ? "only H.264 and H.265 go to NVDEC" : decoding_.no_nvdec;
    if (decoding_.wish == Acceleration::Hardware) throw LastingError("no hardware decodes it: " + why);
    how += fmt::format(" in software ({})", why);
  }
  const double rate = connection.declared_rate();
  say(Level::Info, "Source {} is up: {} at {}{}", settings_.name, to_string(size),
      rate > 0 ? fmt::format("{:.4g} fps", rate) : "the rate of its timestamps", how);
  if (settings_.size && *settings_.size != size)
    say(Level::Info, "Source {} was asked for {}, and offers {}", settings_.name, to_string(*settings_.size),
        to_string(size));
  if (settings_.fps && rate > 0 && std::abs(rate / *settings_.fps - 1) > 0.01)
    say(Level::Info, "Source {} was asked for {:g} fps, and offers {:.4g}{}", settings_.name, *settings_.fps, rate,
        rate > *settings_.fps ? "; frames are left out to suit" : "");
  failures_in_a_row_ = 0;
  raise("source_up", "");
  const std::scoped_lock lock(mutex_);
  status_.state = State::Running;
  status_.problem.clear();
  status_.decoder = decoder;
}

/// An outage is one event, and each of its causes one line, however long it lasts.
void Source::on_failure(const std::string& problem, bool is_final) {
  const std::string cause = without_password(problem);
  if (is_final) {
    say(Level::Error, "source {} ({}) has failed: {}", settings_.name, status_.address, cause);
  } else if (cause != status_.problem) {
    say(Level::Warning, "source {} ({}) is down, and is tried every {:g} s: {}", settings_.name, status_.address,
        settings_.retry_interval, cause);
  }
  if (status_.state != State::Down) raise("source_down", cause);
  const std::scoped_lock lock(mutex_);
  status_.state = is_final ? State::Failed : State::Down;
  status_.problem = cause;
  ++status_.failures;
}

void Source::raise(const char* kind, const std::string& detail) const {
  outlets_.event(
      {.kind = kind, .source = settings_.name, .time = time_, .timestamp = unix_seconds(), .detail = detail});
}

void Source::sleep(double seconds, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  never_.wait_for(lock, stop, Seconds(seconds), [] { return false; });
}

}  // namespace lobula::stream
