#pragma once

#include <string>

namespace trainctl::log {

/// While it lives, messages call a temporary file by the name that the user knows.
class Alias {
 public:
  Alias(std::string file, std::string name);
  Alias(Alias&&) = delete;
  ~Alias();

  std::string apply(std::string_view message) const;

 private:
  std::string file_;
  std::string name_;
};

}  // namespace trainctl::log
