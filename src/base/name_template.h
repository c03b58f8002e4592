#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/clock.h"

namespace trainctl {

using Placeholders = std::map<std::string, std::variant<std::int64_t, double, std::string>, std::less<>>;

/// `{run_name}`, and the rank and size placeholders as rank 0 has them.
Placeholders run_placeholders(const std::string& run_name);
/// The same as this process has them.
Placeholders own_placeholders(const std::string& run_name);
void set_process_counts(std::int64_t world_size, std::int64_t local_world_size);
void set_own_ranks(std::int64_t rank, std::int64_t local_rank, std::int64_t node_rank);
/// `values` and the clock's counters.
Placeholders with_clock(Placeholders values, const Clock& clock);

/// A name with placeholders as Python's `str.format` writes them: `ep{epoch}-ba{batch:06d}`.
class NameTemplate {
 public:
  NameTemplate() = default;
  explicit NameTemplate(std::string_view text);
  static NameTemplate parse(std::string_view text) { return NameTemplate(text); }
  /// The template that stands for exactly `text`.
  static NameTemplate literal(std::string_view text);

  const std::string& str() const { return text_; }
  std::vector<std::string> placeholders() const;

  /// Throws BadValue for a placeholder that `values` lacks, or a format that does not suit its value.
  std::string fill(const Placeholders& values) const;

  /// Whether `name` is what `fill` gives for `known` and some counts in the other placeholders.
  bool matches(std::string_view name, const Placeholders& known) const;

 private:
  struct Part {
    std::string before;
    std::string name;
    std::string format;
  };

  bool matches_from(std::size_t index, std::string_view name, const Placeholders& known) const;

  std::string text_;
  std::vector<Part> parts_;
  std::string tail_;
};

}  // namespace trainctl
