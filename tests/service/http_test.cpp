#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <thread>

#include "service/http/files.h"
#include "service/http/mjpeg.h"
#include "service/http/server.h"
#include "service/text.h"

namespace lobula::service::http {
namespace {

using namespace std::chrono_literals;

class Client {
 public:
  Client(int port, std::string_view request) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const timeval patience{60};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(write(socket_, request.data(), request.size()), std::ssize(request));
  }
  Client(const Client&) = delete;
  ~Client() { close(socket_); }

  /// All that has come, once that holds `wanted` or the server has closed.
  std::string read_until(std::string_view wanted = "never") {
    std::array<char, 1 << 16> bytes{};
    for (ssize_t count = 0; text_.find(wanted) == std::string::npos; text_.append(bytes.data(), count))
      if (count = read(socket_, bytes.data(), bytes.size()); count <= 0) break;
    return text_;
  }

 private:
  int socket_;
  std::string text_;
};

class ServiceHttp : public testing::Test {
 protected:
  ServiceHttp() {
    create_directories(folder_ / "inner");
    for (int i = 0; content_.size() < 1'000'000; ++i) content_ += std::to_string(i);
    for (const char* name : {"clip", ".hidden", "inner/clip"}) std::ofstream(folder_ / name) << content_;
    std::ofstream(folder_ / "empty").flush();
    create_symlink(folder_ / "clip", folder_ / "link");
  }
  ~ServiceHttp() override { remove_all(folder_); }

  /// The head and the body.
  std::pair<std::string, std::string> get(std::string_view path, std::string_view header = "X: y") {
    const std::string reply =
        Client(server_.port(), fmt::format("GET {} HTTP/1.1\r\n{}\r\nConnection: close\r\n\r\n", path, header))
            .read_until();
    const std::size_t gap = reply.find("\r\n\r\n");
    return {reply.substr(0, gap), reply.substr(gap + 4)};
  }

  void wait_for_viewers(std::size_t count) {
    for (int i = 0; i < 60'000 && feed_->viewers() != count; ++i) std::this_thread::sleep_for(1ms);
    ASSERT_EQ(feed_->viewers(), count);
  }

  Response answer(const Request& request) {
    if (path_of(request) == "/live") return feed_->watch();
    if (path_of(request) != "/secret")
      return file_response(request, folder_, percent_decoded(path_of(request).substr(1)), "video/mp4");
    require_token(request, "a+b/c");
    return {"in"};
  }

  static constexpr std::string_view kWatch = "GET /live HTTP/1.1\r\n\r\n";
  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / fmt::format("lobula-http-{}", getpid());
  std::string content_;
  std::optional<MjpegFeed> feed_{std::in_place};
  Budget budget_{1 << 20};
  Server server_{{.endpoint = {.address = "127.0.0.1"}, .client_timeout = 60s},
                 budget_,
                 {[](const Request&) { return std::size_t{0}; },
                  [this](const std::shared_ptr<Request>& request, const Reply& reply) { reply(answer(*request)); }}};
};

TEST_F(ServiceHttp, SendsAFileOrTheRangeAskedFor) {
  const std::size_t size = content_.size();
  EXPECT_TRUE(get("/clip").second == content_);
  EXPECT_TRUE(get("/empty").first.starts_with("HTTP/1.1 200"));
  for (const auto& [range, first, last] :
       std::vector<std::tuple<std::string, std::size_t, std::size_t>>{{"0-0", 0, 0},
                                                                      {"10-300000", 10, 300000},
                                                                      {"5-", 5, size - 1},
                                                                      {"-7", size - 7, size - 1},
                                                                      {"-9999999", 0, size - 1},
                                                                      {"3-18446744073709551615", 3, size - 1}}) {
    const auto [head, body] = get("/clip", "Range: bytes=" + range);
    EXPECT_TRUE(head.starts_with("HTTP/1.1 206") && head.ends_with(fmt::format("bytes {}-{}/{}", first, last, size)))
        << head;
    EXPECT_TRUE(body == content_.substr(first, last - first + 1)) << range;
  }
  for (const std::string range : {"9999999-", "-0"})
    EXPECT_TRUE(get("/clip", "Range: bytes=" + range).first.starts_with("HTTP/1.1 416")) << range;
  for (const std::string range : {"5-2", "a-b", "-", "0-1,4-5", ""})
    EXPECT_TRUE(get("/clip", "Range: bytes=" + range).second == content_) << range;
}

TEST_F(ServiceHttp, KeepsTheConnectionAfterAFile) {
  Client client(server_.port(), "GET /clip HTTP/1.1\r\n\r\nHEAD /clip HTTP/1.1\r\nConnection: close\r\n\r\n");
  const std::string replies = client.read_until();
  EXPECT_NE(replies.find(content_ + "HTTP/1.1 200"), std::string::npos);
  EXPECT_TRUE(replies.ends_with("\r\n\r\n"));
}

TEST_F(ServiceHttp, SendsOnlyTheFoldersOwnPlainFiles) {
  for (const char* path : {"/absent", "/.hidden", "/inner", "/inner/clip", "/inner%2f..%2fclip", "/link", "/clip%00"})
    EXPECT_TRUE(get(path).first.starts_with("HTTP/1.1 404")) << path;
}

TEST_F(ServiceHttp, TakesTheTokenFromAHeaderOrTheQuery) {
  EXPECT_EQ(get("/secret", "Authorization: Bearer a+b/c").second, "in");
  for (const char* path : {"/secret?token=a+b/c", "/secret?x=1&token=a%2Bb%2Fc"}) EXPECT_EQ(get(path).second, "in");
  for (const char* path : {"/secret", "/secret?token", "/secret?token=a"})
    EXPECT_TRUE(get(path).first.starts_with("HTTP/1.1 401")) << path;
}

TEST_F(ServiceHttp, AStalledViewerSkipsPicturesAndHoldsUpNoOther) {
  Client quick(server_.port(), kWatch);
  Client stalled(server_.port(), kWatch);
  wait_for_viewers(2);
  constexpr std::size_t kPictures = 40;
  for (std::size_t i = 1; i <= kPictures; ++i) {
    const std::string end = fmt::format("picture {}.", i);
    feed_->publish(as_bytes(std::string(200'000, 'x') + end));
    ASSERT_NE(quick.read_until(end).find(end), std::string::npos);
  }
  const std::string seen = stalled.read_until("picture 40.");
  EXPECT_NE(seen.find("picture 40."), std::string::npos);
  EXPECT_LT(seen.size(), kPictures * 200'000 / 4);
}

TEST_F(ServiceHttp, ViewersEndWithTheClientTheFeedOrTheServer) {
  {
    const Client leaving(server_.port(), kWatch);
    wait_for_viewers(1);
  }
  wait_for_viewers(0);

  Client outliving(server_.port(), kWatch);
  outliving.read_until("--frame");
  feed_.emplace();
  EXPECT_TRUE(outliving.read_until().ends_with("--frame\r\n"));

  const Client staying(server_.port(), kWatch);
  wait_for_viewers(1);
  EXPECT_TRUE(server_.drain(std::chrono::steady_clock::now() + 60s));
  wait_for_viewers(0);
}

}  // namespace
}  // namespace lobula::service::http
