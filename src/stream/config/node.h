// A configuration file as a tree, whatever its syntax. It knows which keys were asked for, and so which are unknown.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lobula/options.h"
#include "stream/limits.h"

namespace lobula::stream::config {

/// The numbers that a key takes, with both ends.
struct Range {
  double least = 0;
  double most = std::numeric_limits<int>::max();
};

constexpr Range kFraction{0, 1};
constexpr Range kPositive{1};
constexpr Range kPort{0, 65535};
constexpr Range kSide{1, kLongestSide};
constexpr Range kCoordinate{-1e6, 1e6};
constexpr Range kSeconds{0, 1e9};
constexpr Range kPeriod{0.01, 1e9};
constexpr Range kClipSeconds{0, 600};
constexpr Range kBitrate{10'000, 2e9};  ///< Bits a second.
constexpr Range kBatch{0, 1024};
constexpr Range kSkip{0, 1e6};

/// Each reader throws InputError, with the file, the line and the key, for a value of another kind.
class Node {
 public:
  enum class Kind : std::uint8_t { Empty, Scalar, List, Map };

  Kind kind = Kind::Empty;
  std::string key;    ///< As it was written. An item of a list has the list's.
  std::string value;  ///< Of a Scalar.
  std::vector<Node> items;
  std::shared_ptr<const std::filesystem::path> file;  ///< Null for a variable of the environment.
  int line = 0;
  bool repeated = false;  ///< In YAML, its key was given before.

  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void refuse_value(std::string_view expected) const;
  /// Such as "a.txt, line 3".
  std::string place() const;

  const std::string& text() const;
  /// Less a comment at its end.
  std::string word() const;
  bool flag() const;
  double number(Range range) const;
  int integer(Range range = {}) const;
  /// Such as 0, 500MB or "2 GiB".
  std::uintmax_t bytes() const;
  /// From the file's own folder, unless it is absolute or starts with "~/".
  std::filesystem::path path() const;
  /// "WIDTHxHEIGHT", or a list of the two.
  Size size() const;
  /// A list's items. Any other value is a list of itself.
  std::vector<const Node*> list() const;
  /// A value's parts between semicolons, as DeepStream writes lists.
  std::vector<Node> parts() const;

  template <class Value>
  Value choice(std::initializer_list<std::pair<std::string_view, Value>> choices) const {
    std::vector<std::string> names;
    for (const auto& choice : choices) names.emplace_back(choice.first);
    return choices.begin()[choice_among(names)].second;
  }

  /// The key's node, which now counts as used. Null if it is absent.
  const Node* entry(std::string_view name) const;
  /// Likewise, but also null if it has no value.
  const Node* find(std::string_view name) const;
  const Node& require(std::string_view name) const;
  /// An empty one if it is absent.
  const Node& group(std::string_view name) const;
  /// The entries whose keys start so, and the rest of each key. They count as used.
  std::vector<std::pair<std::string, const Node*>> starting_with(std::string_view prefix) const;

  /// Each sets the target if the key has a value.
  void read(std::string_view name, std::string& target) const;
  void read(std::string_view name, std::filesystem::path& target) const;
  void read(std::string_view name, std::vector<std::string>& target) const;
  void read(std::string_view name, bool& target) const;
  void read(std::string_view name, Size& target) const;
  void read(std::string_view name, int& target, Range range = {}) const;
  void read(std::string_view name, float& target, Range range) const;
  void read(std::string_view name, double& target, Range range) const;

  template <class Value, class... Limits>
  void read(std::string_view name, std::optional<Value>& target, Limits... limits) const {
    if (find(name) != nullptr) read(name, target.emplace(), limits...);
  }

  /// Throws for the first key that was not asked for, offering the nearest that was.
  void refuse_unknown() const;
  /// Counts the entry, and all below it, as used.
  void pass_over() const;
  /// Counts the entry as not used after all, for this reason.
  void decline(std::string reason) const;
  /// Adds a line for each group that has keys which were not used, and for each key that was declined.
  void name_unused(std::vector<std::string>& notes) const;

 private:
  std::size_t choice_among(const std::vector<std::string>& names) const;

  mutable bool used_ = false;
  mutable std::string declined_;
  mutable std::vector<std::string> asked_;
};

}  // namespace lobula::stream::config
