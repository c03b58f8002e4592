#include "profiler/span_recorder.h"

#include <ATen/SequenceNumber.h>

#include <algorithm>

#include "base/text.h"

namespace trainctl {
namespace {

struct NodeSpan final : at::ObserverContext {
  explicit NodeSpan(std::int64_t span) : number(span) {}
  std::int64_t number;
};

SpanRecorder& the_recorder() { return static_cast<SpanRecorder&>(*active_tracer.load()); }

}  // namespace

SpanRecorder::SpanRecorder(const SharedClock& shared, const Clock& clock, std::function<void()> synchronize)
    : shared_(shared),
      clock_(clock),
      synchronize_(std::move(synchronize)),
      handle_(at::addThreadLocalCallback(
          at::RecordFunctionCallback(enter_node, leave_node).scopes({at::RecordScope::BACKWARD_FUNCTION}))),
      stack_(1),
      last_time_(shared.now()) {
  active_tracer = this;
}

SpanRecorder::~SpanRecorder() {
  active_tracer = nullptr;
  at::removeCallback(handle_);
}

double SpanRecorder::advance() {
  if (synchronize_) synchronize_();
  const double now = shared_.now();
  const Open& top = stack_.back();
  breakdown_.charge(top.row, top.layer.path, top.layer.kind, 1e-6 * (now - std::exchange(last_time_, now)));
  return now;
}

std::int64_t SpanRecorder::push(Work work, std::string name, LayerName layer, double time) {
  const Work outer = stack_.back().row;
  const Work row = work > Work::other || outer == Work::evaluation ? outer : work;
  Open& span = stack_.emplace_back(++count_, work, row, std::move(name), std::move(layer));
  write('B', span, time);
  if ((work == Work::kernel && mirror_ != Mirror::nothing) ||
      (work == Work::layer && mirror_ == Mirror::kernels_and_layers)) {
    span.mirror = std::make_unique<at::RecordFunction>(work == Work::layer ? at::RecordScope::USER_SCOPE
                                                                           : at::RecordScope::FUNCTION);
    // Kineto does not escape names.
    std::string plain = span.name;
    std::ranges::replace_if(
        plain,
        [](char character) { return character == '"' || character == '\\' || (character >= 0 && character < ' '); },
        '_');
    if (span.mirror->isActive()) span.mirror->before(plain, c10::ArrayRef<const c10::IValue>());
  }
  return span.number;
}

std::int64_t SpanRecorder::open(Work work, std::string_view name, std::string_view detail) {
  const std::scoped_lock lock(mutex_);
  const double now = advance();
  LayerName layer = stack_.back().layer;
  if (work != Work::layer) return push(work, std::string(name), std::move(layer), now);
  layer = {cat(layer.path, layer.path.empty() || name.empty() ? "" : ".", name), std::string(detail)};
  const std::int64_t number = push(work, "layer/" + layer.path, layer, now);
  note_owner();
  return number;
}

void SpanRecorder::close(std::int64_t span) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(stack_, span, &Open::number) == 0) return;
  const double now = advance();
  while (stack_.back().number >= span) {
    const Work work = stack_.back().work;
    write('E', stack_.back(), now);
    stack_.pop_back();
    if (work == Work::layer) note_owner();
  }
}

void SpanRecorder::close(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto span = std::find_if(stack_.rbegin(), stack_.rend(), [&](const Open& one) { return one.name == name; });
  if (span != stack_.rend()) close(span->number);
}

void SpanRecorder::name_last_gap(Work work, std::string_view name) {
  const std::scoped_lock lock(mutex_);
  close(push(work, std::string(name), {}, last_time_));
}

void SpanRecorder::note_owner() {
  owners_[{at::RecordFunction::currentThreadId(), at::sequence_number::peek()}] = stack_.back().layer;
}

std::unique_ptr<at::ObserverContext> SpanRecorder::enter_node(const at::RecordFunction& node) {
  SpanRecorder& self = the_recorder();
  const std::scoped_lock lock(self.mutex_);
  LayerName layer;
  // The nodes that add to a parameter's gradient have no number.
  if (auto owner = self.owners_.upper_bound({node.forwardThreadId(), node.seqNr()});
      node.seqNr() >= 0 && owner != self.owners_.begin()) {
    if ((--owner)->first.first == node.forwardThreadId()) layer = owner->second;
  }
  std::string name = layer.path.empty() ? node.name() : cat("layer/", layer.path, "/backward");
  return std::make_unique<NodeSpan>(self.push(Work::gradient, std::move(name), std::move(layer), self.advance()));
}

void SpanRecorder::leave_node(const at::RecordFunction& /*node*/, at::ObserverContext* context) {
  the_recorder().close(static_cast<NodeSpan*>(context)->number);
}

void SpanRecorder::write(char phase, const Open& span, double time) const {
  if (events_ == nullptr) return;
  const bool is_of_layer = span.work == Work::layer || (span.work == Work::gradient && !span.layer.path.empty());
  events_->add_edge({.phase = phase,
                     .name = std::string(span.name),
                     .category = name_of(span.work),
                     .time = time,
                     .epoch = clock_.epoch,
                     .batch = clock_.batch,
                     .layer_kind = is_of_layer ? span.layer.kind : ""});
}

void SpanRecorder::start_writing(TraceEvents& events, Mirror mirror) {
  const std::scoped_lock lock(mutex_);
  events_ = &events;
  mirror_ = mirror;
  const double now = advance();
  for (std::size_t i = 1; i < stack_.size(); ++i) write('B', stack_[i], now);
}

void SpanRecorder::stop_writing() {
  const std::scoped_lock lock(mutex_);
  const double now = advance();
  for (std::size_t i = stack_.size() - 1; i > 0; --i) write('E', stack_[i], now);
  events_ = nullptr;
  mirror_ = Mirror::nothing;
}

void SpanRecorder::start_step() {
  const std::scoped_lock lock(mutex_);
  owners_.clear();
}

}  // namespace trainctl
