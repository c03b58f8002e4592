#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "algorithms/token_rows.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

struct SeqLengthWarmup final : AlgorithmHparams {
  static constexpr std::string_view key = "seq_length_warmup";
  static constexpr std::string_view summary = "Starts a language model on short rows, and lets them grow.";

  double duration = 0.3;
  std::int64_t min_seq_length = 8;
  std::int64_t max_seq_length = 1024;
  std::int64_t step_size = 8;
  bool truncate = true;

  void describe(Fields& f) override {
    f("duration", duration, "Share of the run that the growth takes.", {.min = 0, .max = 1});
    f("min_seq_length", min_seq_length, "Tokens in a row at the start.", {.min = 1, .max = 1e8});
    f("max_seq_length", max_seq_length, "And at the end, or the data's length if that is less.",
      {.min = 1, .max = 1e8});
    f("step_size", step_size, "Tokens that rows grow by at a time.", {.min = 1, .max = 1e8});
    f("truncate", truncate, "Drop the rest of each row. Otherwise it becomes more rows.");
  }

  void resolve(Checker& check) override {
    if (max_seq_length < min_seq_length) check.fail("max_seq_length", "is less than min_seq_length; raise it");
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    require_next_tokens(site.data);
    require_running_text(site.sample_batch());
    const bool follows_alibi = std::ranges::count(site.earlier, "alibi") > 0;
    if (!truncate && follows_alibi) {
      throw BadKey("truncate", "alibi cuts the rows anew already; write true");
    }
    const Time run = site.state.max_duration;
    if (run.unit != Unit::epoch && run.unit != Unit::batch) {
      throw BadKey("", "counts batches; write max_duration in ep or ba");
    }
    const std::int64_t warmup =
        whole_product(run.amount * static_cast<double>(run.unit == Unit::epoch ? site.batches_per_epoch : 1), duration);
    return at_event(
        Event::after_dataloader, [this, warmup, usual = site.data.input_shape[0], follows_alibi](State& state) {
          const std::int64_t full = follows_alibi ? state.batch.inputs[0].size(1) : usual;
          const std::int64_t length = length_at(state.clock.batch, warmup, std::min(max_seq_length, full));
          if (truncate) {
            state.batch.transform([&](const Tensor& tensor) { return tensor.slice(1, 0, length).contiguous(); });
          } else if (length < full) {
            recut_rows(state, full, length);
          }
          state.notes.insert(state.notes.end(), {{"seq_length_warmup/curr_seq_len", length},
                                                 {"seq_length_warmup/curr_bs", state.batch.samples_of_all_ranks}});
        });
  }

  std::int64_t length_at(std::int64_t batch, std::int64_t warmup, std::int64_t longest) const {
    const std::int64_t steps = (longest - min_seq_length) / step_size;
    const std::int64_t shortest = std::min(min_seq_length, longest);
    if (steps > 0 && warmup >= steps) return std::clamp(step_size * (batch / (warmup / steps)), shortest, longest);
    // There are fewer batches than steps of length, or no whole step.
    return batch >= warmup ? longest : shortest + (step_size * (std::max<std::int64_t>(steps, 0) * batch / warmup));
  }
};

}  // namespace

Kind algorithms::seq_length_warmup() { return kind<SeqLengthWarmup>(); }

}  // namespace trainctl
