#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "config/problems.h"

namespace trainctl {

/// What `Hparams::resolve` uses to ask about its keys and to report on them. Keys are relative, and may be dotted.
class Checker {
 public:
  Checker(const Node& written, std::string path, Problems& problems)
      : written_(written), path_(std::move(path)), problems_(problems) {}

  /// Whether the user wrote this key.
  bool given(std::string_view key) const;
  /// Whether the key, and all below it, was read without a problem.
  bool is_valid(std::string_view key) const { return !problems_.concern(dotted(path_, key)); }

  void fail(std::string_view key, const auto&... message) { report(key, cat(message...)); }

  /// Runs `action`, and reports a BadValue from it as a problem with `key`.
  void attempt(std::string_view key, const auto& action) {
    try {
      action();
    } catch (const BadValue& error) {
      report(key, error.what());
    }
  }

 private:
  void report(std::string_view key, std::string message);

  const Node& written_;
  std::string path_;
  Problems& problems_;
};

}  // namespace trainctl
