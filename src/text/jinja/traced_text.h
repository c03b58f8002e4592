#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl::jinja {

/// A number that the caller gives to a string of the input, to find it again in the output.
using Source = std::int32_t;
inline constexpr Source no_source = -1;

struct Origin {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  Source source = no_source;
};

/// UTF-8 text that knows which of its bytes came from which source, however a template has cut and joined it.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Source source = no_source) { append(bytes, source); }

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  /// In order, and none is empty.
  const std::vector<Origin>& origins() const { return origins_; }

  void append(std::string_view bytes, Source source = no_source);
  void append(const Text& other) { append(other, other.view()); }
  /// `part` points into `other`.
  void append(const Text& other, std::string_view part);

  /// Appends `convert(piece)` for each piece of `other` that has one source or none.
  void append_converted(const Text& other, const auto& convert) {
    std::size_t at = 0;
    for (const Origin& origin : other.origins_) {
      append(convert(other.view().substr(at, origin.begin - at)));
      append(convert(other.view().substr(origin.begin, origin.end - origin.begin)), origin.source);
      at = origin.end;
    }
    append(convert(other.view().substr(at)));
  }

  /// `bytes` points into this text.
  Text part(std::string_view bytes) const;

 private:
  void add_origin(std::size_t begin, std::size_t end, Source source);

  std::string bytes_;
  std::vector<Origin> origins_;
};

}  // namespace trainctl::jinja
