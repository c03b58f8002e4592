#pragma once

#include <functional>
#include <string>
#include <vector>

namespace trainctl {

/// Writes whole characters as they come, holding back what may turn out to be a text to stop at.
class TextOutput {
 public:
  using Sink = std::function<void(std::string_view)>;

  TextOutput(Sink sink, std::vector<std::string> stops) : sink_(std::move(sink)), stops_(std::move(stops)) {}

  /// False once a text to stop at has come. That is not written.
  bool add(std::string_view bytes);
  void finish();

 private:
  Sink sink_;
  std::vector<std::string> stops_;
  std::string bytes_;
  std::string held_;
};

}  // namespace trainctl
