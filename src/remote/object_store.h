#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "remote/transfer.h"

namespace trainctl {

/// Named objects in a bucket or a folder. An object appears whole or not at all. It may be used from several threads.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// For messages.
  virtual std::string address_of(const std::string& name) const = 0;
  virtual bool exists(const std::string& name) = 0;
  virtual void upload(const fs::path& file, const std::string& name) = 0;
  /// False if there is no such object.
  virtual bool download(const std::string& name, const fs::path& file, const DownloadOptions& options) = 0;
  virtual void put_text(const std::string& name, const std::string& text) = 0;
  /// At most the first 4 KiB.
  virtual std::optional<std::string> get_text(const std::string& name) = 0;

  /// A link is an object `<name>.symlink` that holds its target's name.
  void put_link(const std::string& name, const std::string& target) { put_text(name + ".symlink", target); }
  std::optional<std::string> read_link(const std::string& name) {
    const auto target = get_text(name.ends_with(".symlink") ? name : name + ".symlink");
    return target ? std::optional(std::string(trim(*target))) : std::nullopt;
  }

 protected:
  static constexpr std::size_t longest_text = 4096;
};

}  // namespace trainctl
