#include "text/jinja/budget.h"

#include <utility>

#include "base/error.h"

namespace trainctl::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

[[noreturn]] void report_limit(std::string_view verb, std::size_t limit, std::string_view unit) {
  throw BadValue("it ", verb, " more than ", with_commas(static_cast<std::int64_t>(limit)), ' ', unit);
}

}  // namespace

Budget::Budget() : Budget(current_budget != nullptr ? current_budget->limits_ : Limits()) {}

Budget::Budget(const Limits& limits) : limits_(limits), outer_(std::exchange(current_budget, this)) {}

Budget::~Budget() { current_budget = outer_; }

void Budget::spend_steps(std::size_t count) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (count > budget->limits_.steps - budget->steps_) report_limit("takes", budget->limits_.steps, "steps");
  budget->steps_ += count;
}

void Budget::spend_bytes(std::size_t count) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (count > budget->limits_.bytes - budget->bytes_) report_limit("handles", budget->limits_.bytes, "bytes of text");
  budget->bytes_ += count;
}

void Budget::check_text_size(std::size_t size) {
  const std::size_t limit = current_budget != nullptr ? current_budget->limits_.text_size : Limits().text_size;
  if (size > limit) report_limit("has a text of", limit, "bytes");
}

DepthGuard::DepthGuard(int& depth, int deepest) : depth_(depth) {
  check_depth(depth + 1, deepest);
  ++depth_;
}

void check_depth(int depth, int deepest) {
  if (depth > deepest) report_limit("nests", static_cast<std::size_t>(deepest), "levels deep");
}

}  // namespace trainctl::jinja
