#include "base/machine.h"
#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/device_memory.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

struct MemoryMonitor final : CallbackHparams {
  static constexpr std::string_view key = "memory_monitor";
  static constexpr std::string_view summary = "Logs the memory of the process, and of its GPU, in bytes under memory/.";

  Time interval = 1_ba;
  bool log_eval = false;

  void describe_own(Fields& f) override {
    f("interval", interval, "How often, in ba or ep.");
    f("log_eval", log_eval, "Also after each evaluation.");
  }
  void resolve(Checker& check) override {
    if ((interval.unit != Unit::batch && interval.unit != Unit::epoch) || interval.count() < 1) {
      check.fail("interval", interval.str(), " is not a count of batches or epochs; write it like 10ba or 1ep");
    }
  }
  bool watches_evaluation() const override { return log_eval; }
  std::unique_ptr<Callback> build(const CallbackSite& site) const override;
};

class MemoryLog final : public Callback {
 public:
  explicit MemoryLog(const MemoryMonitor& settings) : settings_(settings) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    const Time interval = settings_.interval;
    const Event due = interval.unit == Unit::batch ? Event::batch_end : Event::epoch_end;
    const bool is_due = event == due ? state.clock.in(interval.unit) % interval.count() == 0
                                     : event == Event::eval_end && settings_.log_eval;
    if (!is_due) return;

    const ProcessMemory own = process_memory();
    Metrics values = state.model.device.is_cpu() ? Metrics{{"active_mem", own.allocated}} : gpu_memory();
    values.insert(values.end(), {{"resident_mem", own.resident}, {"peak_resident_mem", own.peak_resident}});
    for (const auto& [name, value] : values) output.record.emplace_back("memory/" + name, value);
  }

 private:
  const MemoryMonitor& settings_;
};

std::unique_ptr<Callback> MemoryMonitor::build(const CallbackSite& /*site*/) const {
  return std::make_unique<MemoryLog>(*this);
}

}  // namespace

Kind callbacks::memory_monitor() { return kind<MemoryMonitor>(); }

}  // namespace trainctl
