#include "service/http/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service/text.h"

namespace lobula::service::http {
namespace {

constexpr std::uint64_t kPieceBytes = 128 << 10;

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// The file stays open, so it may be deleted while it is sent.
class FilePart : public BodySource {
 public:
  explicit FilePart(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)) {}
  FilePart(const FilePart&) = delete;
  FilePart& operator=(const FilePart&) = delete;
  ~FilePart() override { close(descriptor_); }

  /// Nothing unless it is a plain file.
  std::optional<std::uint64_t> file_size() const {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return status.st_size;
  }

  void select(Range range) { left_ = range; }
  std::optional<std::uint64_t> size() const override { return left_.end - left_.begin; }

  void next(Deliver deliver) override {
    auto piece = std::make_shared<std::string>(std::min(kPieceBytes, left_.end - left_.begin), '\0');
    const ssize_t count = pread(descriptor_, piece->data(), piece->size(), static_cast<off_t>(left_.begin));
    if (count <= 0) return deliver(nullptr);
    piece->resize(count);
    left_.begin += count;
    deliver(std::move(piece));
  }

 private:
  int descriptor_;
  Range left_;
};

/// Nothing unless the header is one well-formed range of bytes; HTTP lets a server answer any other with the whole
/// file. A range that lies past the end is empty.
std::optional<Range> parse_range(std::string_view header, std::uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const std::size_t dash = header.find('-');
  if (lower_case(header.substr(0, kUnit.size())) != kUnit || dash == std::string_view::npos) return std::nullopt;
  const std::string_view from = header.substr(kUnit.size(), dash - kUnit.size());
  const std::string_view to = header.substr(dash + 1);
  const auto first = parse_number<std::uint64_t>(from);
  const auto last = parse_number<std::uint64_t>(to);
  if (from.empty() && last) return Range{size - std::min(*last, size), size};
  if (!first || (!to.empty() && (!last || *last < *first))) return std::nullopt;
  return Range{std::min(*first, size), last && *last < size ? *last + 1 : size};
}

}  // namespace

Response file_response(const Request& request, const std::filesystem::path& folder, std::string_view name,
                       std::string_view type) {
  const bool plain = !name.starts_with('.') && name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
  const auto part = plain ? std::make_shared<FilePart>(folder / name) : nullptr;
  const std::optional<std::uint64_t> size = part ? part->file_size() : std::nullopt;
  if (!size) refuse(Code::NotFound, "there is no file '{:.200}'", valid_utf8(name));

  // No validator is ever given, so none that a client sends can match.
  const auto range = request.header("if-range").empty() ? parse_range(request.header("range"), *size) : std::nullopt;
  if (range && range->begin == range->end)
    return {.type = "text/plain", .status = 416, .headers = {{"Content-Range", fmt::format("bytes */{}", *size)}}};
  part->select(range.value_or(Range{0, *size}));
  Response response{.type = type, .status = range ? 206 : 200, .headers = {{"Accept-Ranges", "bytes"}}, .source = part};
  if (range)
    response.headers.emplace_back("Content-Range", fmt::format("bytes {}-{}/{}", range->begin, range->end - 1, *size));
  return response;
}

}  // namespace lobula::service::http
