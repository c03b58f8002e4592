#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace trainctl {

/// The members of a zip archive in memory. Those stored without compression are not copied.
class Zip {
 public:
  enum class Stored : std::uint8_t { verified, untouched };

  /// `bytes` must outlive it. `name` is for errors.
  Zip(std::string_view bytes, const std::string& name, Stored stored = Stored::verified);
  Zip(Zip&&) = delete;

  static bool starts(std::string_view bytes) { return bytes.starts_with("PK\x03\x04"); }

  const std::map<std::string, std::string_view>& members() const { return members_; }

  /// The member at `path` inside the archive's top folder, which PyTorch names after the file.
  std::optional<std::string_view> in_top_folder(const std::string& path) const;

 private:
  std::map<std::string, std::string_view> members_;
  std::deque<std::string> unpacked_;
};

}  // namespace trainctl
