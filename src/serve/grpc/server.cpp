// The only file that includes gRPC. Its generic interface takes calls by name, as bytes, so no stubs are generated.
#include "serve/grpc/server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <set>

#include "serve/grpc/inference.h"
#include "serve/limits.h"
#include "serve/management.h"
#include "serve/shared.h"

namespace lobula::serve::rpc {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kService = "/inference.GRPCInferenceService/";
constexpr std::string_view kHealthCheck = "/grpc.health.v1.Health/Check";

grpc::Status status_of(const Failure& failure) {
  constexpr std::size_t kLongestMessage = 2000;  // It travels as a header, of which clients take only so much.
  const std::string message = valid_utf8(failure.message.substr(0, kLongestMessage));
  switch (failure.code) {
    case Code::BadRequest: return {grpc::INVALID_ARGUMENT, message};
    case Code::AlreadyExists: return {grpc::ALREADY_EXISTS, message};
    case Code::Unauthorised: return {grpc::UNAUTHENTICATED, message};
    case Code::Forbidden: return {grpc::PERMISSION_DENIED, message};
    case Code::NotFound: return {grpc::NOT_FOUND, message};
    case Code::TooSlow: return {grpc::DEADLINE_EXCEEDED, message};
    case Code::TooLarge: return {grpc::RESOURCE_EXHAUSTED, message};
    case Code::Cancelled: return {grpc::CANCELLED, message};
    case Code::Unsupported: return {grpc::UNIMPLEMENTED, message};
    case Code::Unavailable: return {grpc::UNAVAILABLE, message};
    default: return {grpc::INTERNAL, message};
  }
}

std::string flatten(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) reject("the message cannot be read");
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  return bytes;
}

grpc::ByteBuffer to_buffer(std::string bytes) {
  auto* held = new std::string(std::move(bytes));
  const grpc::Slice slice(
      held->data(), held->size(), [](void* text) { delete static_cast<std::string*>(text); }, held);
  return {&slice, 1};
}

class Call;

/// The calls that are open.
struct Calls {
  std::vector<std::shared_ptr<Call>> all() {
    const std::scoped_lock lock(mutex);
    return {open.begin(), open.end()};
  }

  std::mutex mutex;
  std::set<std::shared_ptr<Call>> open;
};

/// One call. To the generic interface each is a stream, which for most ends after one message. Answers leave in the
/// order of their requests.
class Call : public grpc::ServerGenericBidiReactor, public std::enable_shared_from_this<Call> {
 public:
  Call(Service& service, Calls& calls, grpc::GenericCallbackServerContext& context)
      : service_(service), calls_(calls), context_(context) {
    const std::string& path = context.method();
    name_ = path == kHealthCheck ? "Check" : path.starts_with(kService) ? path.substr(kService.size()) : path;
    stream_ = name_ == "ModelStreamInfer";
  }

  void start(std::size_t open_calls) {
    const Lock lock(mutex_);
    const auto token = context_.client_metadata().find("authorization");
    const bool sent = token != context_.client_metadata().end();
    const bool probe = name_ == "Check" || name_ == "ServerLive" || name_ == "ServerReady";
    if (!probe && !service_.admits(sent ? std::string_view(token->second.data(), token->second.size()) : ""))
      end_with({Code::Unauthorised, std::string(kNeedsToken)});
    if (open_calls > service_.options.max_connections)
      end_with({Code::Unavailable, fmt::format("the server has its limit of {} calls; try again, or raise {}",
                                               service_.options.max_connections, "--max-connections")});
    advance();
  }

  /// Ends a call whose client is too slow, and with `draining` a stream that is between requests.
  void check(bool draining) {
    const Lock lock(mutex_);
    if (finished_) return;
    const bool late = Clock::now() > deadline_;
    if (writing_ && late) return context_.TryCancel();
    if (!stream_ && reading_ && late) end_with({Code::TooSlow, "the request came too slowly"});
    if (stream_ && draining) end_with({Code::Unavailable, "the server is shutting down; open another stream"});
    advance();
  }

  void OnReadDone(bool ok) override {
    Lock lock(mutex_);
    reading_ = false;
    if (!ok && !stream_) end_with({Code::BadRequest, "the call ended without a request"});
    if (!ok && !ending_) ending_ = grpc::Status::OK;
    if (finished_ || !ok) return advance();

    const auto answer = answers_.emplace_back(std::make_shared<Answer>(service_.resources.budget));
    answer->request.Swap(&incoming_);
    if (!stream_) ending_ = grpc::Status::OK;
    advance();
    lock.unlock();
    const auto task = [self = shared_from_this(), answer] { self->serve(answer); };
    if (!admit(*answer)) return;
    if (!is_inference()) return dispatch(service_, name_, task);
    service_.resources.workers.post_if_large(answer->request.Length(), task);
  }

  void OnWriteDone(bool ok) override {
    const Lock lock(mutex_);
    writing_ = false;
    answers_.pop_front();
    if (!ok) abandon();
    advance();
  }

  void OnCancel() override {
    const Lock lock(mutex_);
    abandon();
    advance();
  }

  void OnDone() override {
    const auto self = shared_from_this();
    Lock(mutex_).unlock();  // Orders the end after all that other threads did to the call.
    const std::scoped_lock lock(calls_.mutex);
    calls_.open.erase(self);
  }

 private:
  using Lock = std::unique_lock<std::recursive_mutex>;

  struct Answer {
    explicit Answer(Budget& budget) : lease(budget) {}
    Lease lease;
    grpc::ByteBuffer request;
    std::optional<grpc::ByteBuffer> message;
  };

  bool is_inference() const { return stream_ || name_ == "ModelInfer"; }

  void end_with(const Failure& failure) {
    if (!ending_) ending_ = status_of(failure);
  }

  void abandon() {
    *cancelled_ = true;
    ending_ = grpc::Status::CANCELLED;
  }

  /// gRPC tells nothing of a message until all of it has moved, so it has the time of the slowest rate allowed.
  void allow(std::size_t bytes) {
    deadline_ =
        Clock::now() + service_.options.client_timeout + std::chrono::seconds(bytes / limits::kSlowestMessageRate);
  }

  /// Starts whatever can start. The lock is held.
  void advance() {
    if (finished_) return;
    if (!ending_ && !reading_ && answers_.size() < limits::kStreamRequests) {
      reading_ = true;
      if (!stream_) allow(is_inference() ? service_.options.max_body_bytes : 0);
      StartRead(&incoming_);
    }
    if (writing_) return;
    if (!*cancelled_ && !answers_.empty() && answers_.front()->message) {
      const grpc::ByteBuffer& message = *answers_.front()->message;
      writing_ = true;
      allow(message.Length());
      StartWrite(&message);
    } else if (ending_ && (answers_.empty() || *cancelled_)) {
      finished_ = true;
      if (is_logged(Level::Request)) log(Level::Request, fmt::format("gRPC {} {}", name_, int{ending_->error_code()}));
      Finish(*ending_);
    }
  }

  /// Before the message waits for a worker, so that those that wait are within the limits too.
  bool admit(Answer& answer) {
    try {
      if (!is_inference() && answer.request.Length() > limits::kControlBodyBytes)
        refuse(Code::TooLarge, "the message is over the limit of {} bytes", limits::kControlBodyBytes);
      answer.lease.grow(answer.request.Length());
      return true;
    } catch (const Refusal&) {
      answer.request.Clear();
      send(answer, Response{.failure = current_failure()});
      return false;
    }
  }

  void serve(const std::shared_ptr<Answer>& answer) {
    Request request{.cancelled = cancelled_};
    try {
      const std::string bytes = flatten(answer->request);
      answer->request.Clear();
      if (!is_inference()) return send(*answer, manage_in_protobuf(service_, name_, bytes));
      read_inference(as_bytes(bytes), request);
    } catch (const std::exception&) {
      return send(*answer, Response{.id = request.id, .failure = current_failure()});
    }
    service_.repository.infer(std::move(request), [self = shared_from_this(), answer](const Response& response) {
      self->send(*answer, response);
    });
  }

  void send(Answer& answer, const Response& response) {
    if (stream_ || !response.failure) return send(answer, write_inference(response, stream_));
    const Lock lock(mutex_);
    ending_ = status_of(*response.failure);
    answers_.clear();
    advance();
  }

  void send(Answer& answer, std::string bytes) {
    const Lock lock(mutex_);
    answer.message = to_buffer(std::move(bytes));
    advance();
  }

  Service& service_;
  Calls& calls_;
  grpc::GenericCallbackServerContext& context_;  ///< Valid until the call is finished.
  std::string name_;
  bool stream_;
  const std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);

  std::recursive_mutex mutex_;  ///< Cancelling may call OnCancel on the same thread.
  grpc::ByteBuffer incoming_;
  std::deque<std::shared_ptr<Answer>> answers_;
  std::optional<grpc::Status> ending_;  ///< Once it is set, no more is read.
  Clock::time_point deadline_ = Clock::time_point::max();
  bool reading_ = false;
  bool writing_ = false;
  bool finished_ = false;
};

std::shared_ptr<grpc::ServerCredentials> credentials(const Options& options) {
  if (options.grpc.certificate.empty()) return grpc::InsecureServerCredentials();
  const auto read = [](const std::filesystem::path& file) { return read_text(file, limits::kControlBodyBytes); };
  const bool mutual = !options.grpc_client_roots.empty();
  grpc::SslServerCredentialsOptions tls(mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                               : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  tls.pem_key_cert_pairs.push_back({read(options.grpc.key), read(options.grpc.certificate)});
  if (mutual) tls.pem_root_certs = read(options.grpc_client_roots);
  return grpc::SslServerCredentials(tls);
}

}  // namespace

struct Server::State : grpc::CallbackGenericService {
  explicit State(Service& served) : service(served) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto call = std::make_shared<Call>(service, calls, *context);
    std::unique_lock lock(calls.mutex);
    calls.open.insert(call);
    const std::size_t count = calls.open.size();
    lock.unlock();
    call->start(count);
    return call.get();
  }

  void watch(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(200ms);
      for (const std::shared_ptr<Call>& call : calls.all()) call->check(service.draining);
    }
  }

  Service& service;
  Calls calls;
  std::string address;
  std::unique_ptr<grpc::Server> server;
  std::jthread watcher;
};

Server::Server(Service& service) : state_(std::make_unique<State>(service)) {
  const Options& options = service.options;
  const auto milliseconds = [](std::chrono::milliseconds time) { return std::min<int64_t>(time.count(), INT32_MAX); };
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(options.grpc.with_port(options.grpc.port), credentials(options), &port);
  builder.SetMaxReceiveMessageSize(options.max_body_bytes);
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {GRPC_ARG_ALLOW_REUSEPORT, 0},  // A second server on the port must fail, and not take half of the calls.
           {GRPC_ARG_MAX_METADATA_SIZE, limits::kHeaderBytes},
           {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, milliseconds(options.client_timeout)},
           {GRPC_ARG_MAX_CONNECTION_IDLE_MS, milliseconds(std::chrono::seconds(limits::kIdleSeconds))}})
    builder.AddChannelArgument(name, value);
  for (const auto& [name, value] : options.grpc_arguments) builder.AddChannelArgument(name, value);
  builder.RegisterCallbackGenericService(state_.get());
  state_->server = builder.BuildAndStart();
  if (!state_->server || port == 0)
    reject("cannot listen on {}; choose another --host or --grpc-port{}", options.grpc.with_port(options.grpc.port),
           options.grpc.certificate.empty() ? "" : ", or check that the certificate and its key are PEM files");
  state_->address = options.grpc.with_port(port);
  state_->watcher = std::jthread(std::bind_front(&State::watch, state_.get()));
}

Server::~Server() = default;

const std::string& Server::address() const { return state_->address; }

bool Server::drain(Clock::time_point deadline) {
  state_->server->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
  return Clock::now() < deadline;
}

}  // namespace lobula::serve::rpc
