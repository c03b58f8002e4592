#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "base/text.h"

namespace trainctl {

/// The process's exit codes. Scripts depend on these numbers.
enum class ExitCode : std::uint8_t {
  ok = 0,
  bug = 1,
  bad_recipe = 2,
  bad_data = 3,
  diverged = 4,
  environment = 5,
  interrupted = 75,
};

/// A failure that the user can act on. Its message gives the place, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(ExitCode code, const Parts&... parts) : std::runtime_error(cat(parts...)), code_(code) {}

  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

/// Text that is not a valid value. Whoever catches it knows the place and adds it.
class BadValue : public Error {
 public:
  template <class... Parts>
  explicit BadValue(const Parts&... parts) : Error(ExitCode::bad_recipe, parts...) {}
};

/// A key whose value turns out wrong once data or files are read. Whoever has the recipe adds where it was written.
class BadKey : public Error {
 public:
  template <class... Parts>
  explicit BadKey(std::string path, const Parts&... parts)
      : Error(ExitCode::bad_recipe, path, ": ", parts...), path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string_view cause() const { return std::string_view(what()).substr(path_.size() + 2); }

 private:
  std::string path_;
};

}  // namespace trainctl
