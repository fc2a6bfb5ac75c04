// Loads a server on loopback over HTTP, and prints the figures as JSON. bench/serve.py starts it.
//   lobula-load PORT PATH CLIENTS REQUESTS [BODY...]
// Each client sends its REQUESTS one after another, with one of the BODY files. Without any, each request has numbers
// of its own for a model that doubles them, and its answer is checked.
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

ssize_t checked(ssize_t result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

class Client {
 public:
  Client(int number, int port, std::string path, std::string body)
      : number_(number), path_(std::move(path)), body_(std::move(body)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int on = 1;
    checked(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    checked(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  }

  int descriptor() const { return socket_; }
  int sent() const { return sent_; }
  float ms() const { return std::chrono::duration<float, std::milli>(Clock::now() - start_).count(); }

  void send() {
    ++sent_;
    std::string numbers;
    if (body_.empty()) {
      numbers = fmt::format(R"({{"inputs":[{{"name":"x","datatype":"INT32","shape":[1,2],"data":[{},{}]}}]}})", number_,
                            sent_);
      expected_ = fmt::format(R"("data":[{},{}])", 2 * number_, 2 * sent_);
    }
    const std::string& body = body_.empty() ? numbers : body_;
    const std::string request =
        fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}", path_, body.size(), body);
    start_ = Clock::now();
    for (std::size_t done = 0; done < request.size();)
      done += checked(write(socket_, request.data() + done, request.size() - done), "write");
  }

  /// Whether the answer is now whole. Throws if it is wrong.
  bool receive() {
    constexpr std::string_view kLength = "Content-Length: ";
    std::array<char, 1 << 16> chunk;
    const ssize_t size = checked(read(socket_, chunk.data(), chunk.size()), "read");
    if (size == 0) throw std::runtime_error("the server closed a connection");
    answer_.append(chunk.data(), size);
    const std::size_t head = answer_.find("\r\n\r\n");
    if (head == std::string::npos) return false;
    const std::size_t length = std::strtoul(answer_.c_str() + answer_.find(kLength) + kLength.size(), nullptr, 10);
    if (answer_.size() < head + 4 + length) return false;
    if (!answer_.starts_with("HTTP/1.1 200") || answer_.find(expected_) == std::string::npos)
      throw std::runtime_error(fmt::format("client {}, request {}: wrong answer: {}", number_, sent_, answer_));
    answer_.clear();
    return true;
  }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  int number_;
  std::string path_;
  std::string body_;
  int sent_ = 0;
  Clock::time_point start_;
  std::string expected_;
  std::string answer_;
};

std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(fmt::format("{} cannot be read", path));
  return {std::istreambuf_iterator<char>(file), {}};
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 4) throw std::runtime_error("usage: lobula-load PORT PATH CLIENTS REQUESTS [BODY...]");
  const int count = std::max(std::stoi(arguments[2]), 1);
  const int each = std::max(std::stoi(arguments[3]), 1);
  const std::span bodies = arguments.subspan(4);
  const int poller = epoll_create1(0);
  std::vector<Client> clients;
  for (int i = 0; i < count; ++i) {
    clients.emplace_back(i, std::stoi(arguments[0]), arguments[1],
                         bodies.empty() ? "" : read_file(bodies[i % bodies.size()]));
    epoll_event event{EPOLLIN, {.fd = i}};
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, clients.back().descriptor(), &event), "epoll_ctl");
  }

  std::vector<float> times;
  std::vector<epoll_event> events(count);
  const Clock::time_point start = Clock::now();
  for (Client& client : clients) client.send();
  while (std::ssize(times) < std::int64_t{count} * each) {
    const int ready = std::max(epoll_wait(poller, events.data(), count, -1), 0);
    for (const epoll_event& event : std::span(events).first(ready)) {
      Client& client = clients[event.data.fd];
      if (!client.receive()) continue;
      times.push_back(client.ms());
      if (client.sent() < each) client.send();
    }
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  std::ranges::sort(times);
  fmt::print(R"({{"clients": {}, "requests": {}, "per_s": {:.0f}, "median_ms": {:.3f}, "p99_ms": {:.3f}}})", count,
             times.size(), times.size() / elapsed.count(), times[times.size() / 2], times[times.size() * 99 / 100]);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "lobula-load: {}\n", error.what());
    return 1;
  }
}
