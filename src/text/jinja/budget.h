#pragma once

#include <cstddef>

namespace trainctl::jinja {

/// What one rendering may use. A template may be a stranger's, so every loop and every copy is counted.
struct Limits {
  std::size_t steps = 10'000'000;      ///< Expressions, statements, and items that are made or compared.
  std::size_t bytes = 1'000'000'000;   ///< Of text that is copied or searched, in all.
  std::size_t text_size = 32'000'000;  ///< Of any one string, and of the output.
};

inline constexpr std::size_t largest_source = 1'000'000;
/// Of blocks, brackets and chained operators in the source, and of lists and dicts in a value.
inline constexpr int deepest_nesting = 150;
/// Of statements and expressions that are being run, through all calls of macros.
inline constexpr int deepest_recursion = 600;

/// While it lives, this thread's work on values counts against the limits.
class Budget {
 public:
  /// With the limits of the budget that it is made within, or else the usual ones.
  Budget();
  explicit Budget(const Limits& limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // These throw BadValue at a limit.
  static void spend_steps(std::size_t count = 1);
  static void spend_bytes(std::size_t count);
  static void check_text_size(std::size_t size);

 private:
  Limits limits_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
  Budget* outer_;
};

/// Counts one level of a recursion while it lives, so that no input can exhaust the stack.
class DepthGuard {
 public:
  DepthGuard(int& depth, int deepest);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

void check_depth(int depth, int deepest);

}  // namespace trainctl::jinja
