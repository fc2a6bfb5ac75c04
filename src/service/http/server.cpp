// The only file that includes Asio and Beast.
#include "service/http/server.h"

// clang-format off: Boost 1.74 uses <utility> without including it.
#include <utility>
// clang-format on

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <deque>
#include <thread>

#include "service/limits.h"
#include "service/log.h"
#include "service/text.h"

namespace lobula::service::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<Tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

constexpr std::size_t kReadBytes = 64 << 10;
/// A connection past the limit is told so, unless this many others are being told already.
constexpr std::size_t kRefusalsAtOnce = 64;
/// The kernel would otherwise hold megabytes for a slow viewer, who would see them seconds late.
constexpr int kEndlessSendBytes = 256 << 10;

std::string_view view(beast::string_view text) { return {text.data(), text.size()}; }

std::string_view without_token(std::string_view target) {
  return target.substr(0, std::min(target.find("?token="), target.find("&token=")));
}

/// What a server's connections share.
struct Shared {
  const ServerOptions options;
  Budget& budget;
  Handler handler;
  std::optional<asio::ssl::context> tls;
  std::atomic<std::size_t> connections = 0;
  std::atomic<std::size_t> busy = 0;  ///< Connections with a request that has begun, and is not yet answered.
  std::atomic<bool> draining = false;
};

/// All of it runs on one thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Shared& shared)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        shared_(shared),
        over_limit_(++shared.connections > shared.options.max_connections) {}
  ~Connection() {
    set_busy(false);
    --shared_.connections;
  }

  void start() {
    ErrorCode ignored;
    socket_.set_option(Tcp::no_delay(true), ignored);
    allow(over_limit_ ? 1s : shared_.options.client_timeout);
    watch();
    if (!shared_.tls) return greet();
    tls_.emplace(socket_, *shared_.tls);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [self = shared_from_this()](ErrorCode error) { error ? self->close() : self->greet(); });
  }

 private:
  enum class Phase : std::uint8_t { Idle, Header, Body, Handling, Continuing, Writing, Lingering };

  void greet() {
    if (!over_limit_) return read();
    refuse_and_close(
        {Code::Unavailable, fmt::format("the server has its limit of {} connections; try again{}",
                                        shared_.options.max_connections, shared_.options.connections_advice)});
  }

  void set_busy(bool busy) {
    if (std::exchange(busy_, busy) != busy) busy ? ++shared_.busy : --shared_.busy;
  }

  void allow(Clock::duration time) { deadline_ = Clock::now() + time; }

  /// Bytes earn time at the slowest rate that is allowed, but none is saved up.
  void credit(std::size_t bytes) {
    const auto earned = std::chrono::microseconds(bytes * 1'000'000 / limits::kSlowestBytesPerSecond);
    deadline_ = std::min(deadline_ + earned, Clock::now() + shared_.options.client_timeout);
  }

  /// Looking now and then costs less than setting a timer for each request.
  void watch() {
    timer_.expires_after(500ms);
    timer_.async_wait([weak = weak_from_this()](ErrorCode error) {
      const auto self = weak.lock();
      if (error || !self) return;
      if (self->endless_ && self->shared_.draining) self->close();
      if (self->phase_ != Phase::Handling && Clock::now() > self->deadline_) self->time_out();
      self->watch();
    });
  }

  void time_out() {
    if ((phase_ != Phase::Header && phase_ != Phase::Body) || std::exchange(too_slow_, true)) return close();
    ErrorCode ignored;
    socket_.cancel(ignored);
  }

  void close() {
    ErrorCode ignored;
    socket_.close(ignored);
  }

  void read() {
    const auto then = [self = shared_from_this()](ErrorCode error, std::size_t bytes) { self->on_read(error, bytes); };
    const asio::mutable_buffer room = buffer_.prepare(kReadBytes);
    tls_ ? tls_->async_read_some(room, then) : socket_.async_read_some(room, then);
  }

  void on_read(ErrorCode error, std::size_t bytes) {
    if (phase_ == Phase::Lingering || endless_) return error ? close() : read();
    if (too_slow_)
      return refuse_and_close(
          {Code::TooSlow,
           fmt::format("the request came too slowly: headers have {} s, and a body needs {} bytes a second",
                       shared_.options.client_timeout.count(), limits::kSlowestBytesPerSecond)});
    if (error) return close();
    buffer_.commit(bytes);
    if (phase_ == Phase::Body) credit(bytes);
    advance();
  }

  void advance() {
    try {
      if (phase_ == Phase::Idle) begin_request();
      while (!parser_->is_done())
        if (!parse_some()) return;
    } catch (const std::exception&) {
      return refuse_and_close(current_failure());
    }
    phase_ = Phase::Handling;
    request_->body = std::move(parser_->get().body());
    keep_alive_ = parser_->keep_alive();
    const Reply reply = [self = shared_from_this()](Response response) {
      asio::post(self->socket_.get_executor(),
                 [self, response = std::move(response)]() mutable { self->respond(std::move(response)); });
    };
    try {
      shared_.handler.handle(request_, reply);
    } catch (const std::exception&) {
      respond(error_response(current_failure()));
    }
  }

  void begin_request() {
    phase_ = Phase::Header;
    set_busy(true);
    allow(shared_.options.client_timeout);
    header_bytes_ = 0;
    head_only_ = false;
    parser_.emplace();
    parser_->header_limit(limits::kHeaderBytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    request_ = std::make_shared<Request>(shared_.budget);
  }

  /// False if it now waits for the client.
  bool parse_some() {
    ErrorCode error = beast::http::error::need_more;
    const std::size_t held = parser_->get().body().size();
    const std::size_t used = buffer_.size() == 0 ? 0 : parser_->put(buffer_.data(), error = {});
    buffer_.consume(used);
    const bool waits = error == beast::http::error::need_more;
    if (phase_ == Phase::Header) header_bytes_ += used;
    if (error == beast::http::error::header_limit || header_bytes_ > limits::kHeaderBytes ||
        (waits && buffer_.size() > limits::kHeaderBytes))
      refuse(Code::TooLarge, "the headers are over the limit of {} bytes", limits::kHeaderBytes);
    if (error && !waits) reject("the request is not HTTP/1.1: {}", error.message());
    if (phase_ == Phase::Header && parser_->is_header_done()) return begin_body();
    if (phase_ == Phase::Body) {
      check_size(parser_->get().body().size());
      request_->lease.grow(parser_->get().body().size() - held);
    }
    if (waits) read();
    return !waits;
  }

  void check_size(std::uint64_t bytes) const {
    if (bytes > body_limit_)
      refuse(Code::TooLarge, "the body is over the limit of {} bytes{}", body_limit_,
             body_limit_ == shared_.options.advised_body_limit ? shared_.options.body_advice : "");
  }

  bool begin_body() {
    const auto& message = parser_->get();
    head_only_ = message.method() == beast::http::verb::head;
    request_->method = head_only_ ? "GET" : view(message.method_string());
    request_->target = view(message.target());
    for (const auto& field : message)
      request_->headers.emplace_back(lower_case(view(field.name_string())), view(field.value()));
    if (!request_->header("transfer-encoding").empty() && !parser_->chunked())
      reject("the only Transfer-Encoding is chunked");
    body_limit_ = shared_.handler.screen(*request_);
    check_size(parser_->content_length().value_or(0));
    phase_ = Phase::Body;
    allow(shared_.options.client_timeout);
    if (parser_->is_done() || lower_case(request_->header("expect")) != "100-continue") return true;
    phase_ = Phase::Continuing;
    head_ = "HTTP/1.1 100 Continue\r\n\r\n";
    parts_.emplace_back(head_.data(), head_.size());
    write();
    return false;
  }

  void refuse_and_close(const Failure& failure) {
    keep_alive_ = false;
    parser_.reset();
    respond(error_response(failure));
  }

  void respond(Response response) {
    response_ = std::move(response);
    std::optional<std::uint64_t> size = response_.body.size();
    for (const auto part : response_.tail) *size += part.size();
    if (response_.source) size = response_.source->size();
    if (head_only_) response_.source.reset();
    unsent_ = size.value_or(0);
    keep_alive_ &= size && !shared_.draining;
    head_ = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}X-Content-Type-Options: nosniff\r\n"
        "Connection: {}\r\n",
        response_.status, view(obsolete_reason(beast::http::int_to_status(response_.status))), response_.type,
        size ? fmt::format("Content-Length: {}\r\n", *size) : "", keep_alive_ ? "keep-alive" : "close");
    for (const auto& [name, value] : response_.headers) head_ += fmt::format("{}: {}\r\n", name, value);
    head_ += "\r\n";
    parts_.emplace_back(head_.data(), head_.size());
    if (!head_only_) {
      parts_.emplace_back(response_.body.data(), response_.body.size());
      for (const auto part : response_.tail) parts_.emplace_back(part.data(), part.size());
    }
    if (request_ && is_logged(Level::Request))
      log(Level::Request, fmt::format("{} {} {}", request_->method, without_token(request_->target), response_.status));
    phase_ = Phase::Writing;
    too_slow_ = false;
    allow(shared_.options.client_timeout);
    if (response_.source && !size) begin_endless_body();
    write();
  }

  /// The read keeps the connection alive between pieces, and learns when the client leaves.
  void begin_endless_body() {
    endless_ = true;
    set_busy(false);
    ErrorCode ignored;
    socket_.set_option(Socket::send_buffer_size(kEndlessSendBytes), ignored);
    read();
  }

  void ask_for_piece() {
    phase_ = Phase::Handling;
    piece_.reset();
    if (!endless_) return response_.source->next([this](BodySource::Piece piece) { send_piece(std::move(piece)); });
    response_.source->next([loop = socket_.get_executor(), weak = weak_from_this()](BodySource::Piece piece) {
      asio::post(loop, [weak, piece = std::move(piece)] {
        if (const auto self = weak.lock()) self->send_piece(piece);
      });
    });
  }

  void send_piece(BodySource::Piece piece) {
    if (!piece) return close();  // Short of a stated size, this tells the client that the body is cut off.
    piece_ = std::move(piece);
    unsent_ -= std::min<std::uint64_t>(unsent_, piece_->size());
    parts_.emplace_back(piece_->data(), piece_->size());
    phase_ = Phase::Writing;
    allow(shared_.options.client_timeout);
    write();
  }

  void write() {
    const auto then = [self = shared_from_this()](ErrorCode error, std::size_t bytes) { self->on_write(error, bytes); };
    const std::span<const asio::const_buffer> parts(parts_);
    tls_ ? tls_->async_write_some(parts, then) : socket_.async_write_some(parts, then);
  }

  void on_write(ErrorCode error, std::size_t bytes) {
    if (error) return close();
    credit(bytes);
    for (asio::const_buffer& part : parts_) {
      const std::size_t sent = std::min(bytes, part.size());
      part += sent;
      bytes -= sent;
    }
    std::erase_if(parts_, [](const asio::const_buffer& part) { return part.size() == 0; });
    if (!parts_.empty()) return write();
    if (phase_ == Phase::Continuing) {
      phase_ = Phase::Body;
      return advance();
    }
    if (response_.source && (endless_ || unsent_ > 0)) return ask_for_piece();
    piece_.reset();
    std::exchange(response_, {});  // Assignment would keep the body's memory.
    request_.reset();
    set_busy(false);
    if (!keep_alive_) return linger();
    phase_ = Phase::Idle;
    allow(std::chrono::seconds(limits::kIdleSeconds));
    buffer_.size() > 0 ? advance() : read();
  }

  /// Closing a socket with unread bytes resets it, and a client that is still sending would never see the answer.
  void linger() {
    phase_ = Phase::Lingering;
    allow(over_limit_ ? 1s : shared_.options.client_timeout);
    ErrorCode ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    tls_.reset();
    read();
  }

  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  Timer timer_;
  Shared& shared_;
  const bool over_limit_;

  Phase phase_ = Phase::Idle;
  Clock::time_point deadline_;
  bool busy_ = false;
  bool too_slow_ = false;
  bool keep_alive_ = false;
  bool head_only_ = false;
  bool endless_ = false;

  beast::flat_buffer buffer_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::size_t header_bytes_ = 0;
  std::size_t body_limit_ = 0;
  std::shared_ptr<Request> request_;
  Response response_;
  BodySource::Piece piece_;
  std::uint64_t unsent_ = 0;  ///< Bytes that the response's source has yet to deliver.
  std::string head_;
  std::vector<asio::const_buffer> parts_;
};

asio::ssl::context open_tls(const Endpoint& endpoint) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  ErrorCode error;
  context.use_certificate_chain_file(endpoint.certificate, error);
  if (error) reject("{}: it cannot be read as a PEM certificate: {}", endpoint.certificate.string(), error.message());
  context.use_private_key_file(endpoint.key, asio::ssl::context::pem, error);
  if (error) reject("{}: it cannot be read as that certificate's PEM key: {}", endpoint.key.string(), error.message());
  return context;
}

}  // namespace

struct Server::State {
  State(const ServerOptions& options, Budget& budget, Handler handler) : shared{options, budget, std::move(handler)} {}

  void accept() {
    acceptor->async_accept(next_loop(), [this](ErrorCode error, Socket socket) {
      if (!error) adopt(std::move(socket));
      if (error == asio::error::no_descriptors) std::this_thread::sleep_for(1ms);
      if (acceptor->is_open()) accept();
    });
  }

  Executor next_loop() { return loops[accepted++ % loops.size()].get_executor(); }

  void adopt(Socket socket) {
    if (shared.connections >= shared.options.max_connections + kRefusalsAtOnce) return;
    const Executor loop = socket.get_executor();
    asio::post(loop, [connection = std::make_shared<Connection>(std::move(socket), shared)] { connection->start(); });
  }

  /// Those that the kernel has accepted already would be reset, so they are served.
  void stop_listening() {
    ErrorCode error;
    for (acceptor->non_blocking(true, error); !error;)
      if (Socket socket = acceptor->accept(next_loop(), error); !error) adopt(std::move(socket));
    acceptor->close(error);
  }

  Shared shared;
  std::string url;
  int port = 0;
  std::deque<asio::io_context> loops;
  std::optional<asio::basic_socket_acceptor<Tcp, Executor>> acceptor;
  std::size_t accepted = 0;
  std::vector<std::jthread> threads;
};

Server::Server(const ServerOptions& options, Budget& budget, Handler handler)
    : state_(std::make_unique<State>(options, budget, std::move(handler))) {
  State& state = *state_;
  const Endpoint& endpoint = options.endpoint;
  if (!endpoint.certificate.empty()) state.shared.tls.emplace(open_tls(endpoint));
  while (state.loops.size() < options.threads) state.loops.emplace_back(1);
  try {
    const Tcp::endpoint address(asio::ip::make_address(endpoint.address), endpoint.port);
    state.acceptor.emplace(state.loops[0].get_executor(), address);
  } catch (const boost::system::system_error& error) {
    reject("cannot listen on {}: {}; choose another {}", endpoint.with_port(endpoint.port), error.code().message(),
           options.endpoint_settings);
  }
  state.port = state.acceptor->local_endpoint().port();
  state.url = (state.shared.tls ? "https://" : "http://") + endpoint.with_port(state.port);
  state.accept();
  for (asio::io_context& loop : state.loops)
    state.threads.emplace_back([&loop] {
      const auto keep_running = asio::make_work_guard(loop);
      loop.run();
    });
}

Server::~Server() {
  for (asio::io_context& loop : state_->loops) loop.stop();
}

const std::string& Server::url() const { return state_->url; }

int Server::port() const { return state_->port; }

bool Server::drain(Clock::time_point deadline) {
  constexpr auto kQuiet = 200ms;  // For requests that are on their way to an open connection.
  state_->shared.draining = true;
  asio::post(state_->loops[0], [this] { state_->stop_listening(); });
  for (Clock::time_point last_busy = Clock::now(); Clock::now() < std::min(last_busy + kQuiet, deadline);) {
    std::this_thread::sleep_for(2ms);
    if (state_->shared.busy > 0) last_busy = Clock::now();
  }
  return state_->shared.busy == 0;
}

}  // namespace lobula::service::http
