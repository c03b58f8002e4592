#include "inference/text_output.h"

#include <algorithm>

#include "base/encoding.h"
#include "text/unicode.h"

namespace trainctl {

bool TextOutput::add(std::string_view bytes) {
  bytes_ += bytes;
  held_ += take_characters(bytes_, false);
  std::size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  if (end != std::string::npos) {
    held_.resize(end);
    bytes_.clear();
    return false;
  }
  std::size_t safe = 0;
  const auto may_start_here = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(safe));
  };
  while (safe < held_.size() && std::ranges::none_of(stops_, may_start_here)) ++safe;
  sink_(std::string_view(held_).substr(0, safe));
  held_.erase(0, safe);
  return true;
}

void TextOutput::finish() { sink_(held_ + take_characters(bytes_, true)); }

}  // namespace trainctl
