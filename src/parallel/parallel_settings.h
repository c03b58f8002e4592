#pragma once

#include "config/checker.h"
#include "config/fields.h"

namespace trainctl {

enum class SyncStrategy : std::uint8_t { single_auto_sync, multi_auto_sync, forced_sync };

template <>
inline constexpr std::array<std::string_view, 3> enum_names<SyncStrategy> = {"single_auto_sync", "multi_auto_sync",
                                                                             "forced_sync"};

enum class PipelineSchedule : std::uint8_t { one_forward_one_backward, interleaved };

template <>
inline constexpr std::array<std::string_view, 2> enum_names<PipelineSchedule> = {"1f1b", "interleaved"};

struct PipelineHparams final : Hparams {
  std::int64_t stages = 2;
  PipelineSchedule schedule = PipelineSchedule::one_forward_one_backward;
  std::optional<std::int64_t> num_microbatches;
  std::optional<std::int64_t> num_model_chunks;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
};

struct ZeroHparams final : Hparams {
  std::int64_t stage = 0;

  void describe(Fields& f) override;
};

struct DeepSpeedPrecision : Hparams {
  std::optional<bool> enabled;

  void describe(Fields& f) override { f("enabled", enabled, "Must agree with precision."); }
};

struct DeepSpeedFp16 final : DeepSpeedPrecision {
  std::int64_t initial_scale_power = 16;
  std::int64_t loss_scale_window = 2000;

  void describe(Fields& f) override {
    DeepSpeedPrecision::describe(f);
    f("initial_scale_power", initial_scale_power, "The loss's first factor is 2 to this power.", {.min = 0, .max = 64});
    f("loss_scale_window", loss_scale_window, "It doubles after this many steps without an overflow.", {.min = 1});
  }
};

/// The part of DeepSpeed's configuration that is built.
struct DeepSpeedHparams final : Hparams {
  Section<ZeroHparams> zero_optimization;
  std::optional<std::int64_t> train_batch_size;
  std::optional<std::int64_t> gradient_accumulation_steps;
  std::optional<std::int64_t> train_micro_batch_size_per_gpu;
  std::optional<double> gradient_clipping;
  Section<DeepSpeedFp16> fp16;
  Section<DeepSpeedPrecision> bf16;

  void describe(Fields& f) override;
};

/// The top-level keys for training in several processes.
struct ParallelSettings {
  std::optional<double> timeout;
  double collective_timeout = 300;
  std::optional<SyncStrategy> sync_strategy;
  bool sync_batch_norm = false;
  Section<DeepSpeedHparams> deepspeed;
  Section<PipelineHparams> pipeline;

  /// What the rest of the recipe says.
  struct Step {
    std::int64_t batch_size;
    std::int64_t grad_accum;
    std::optional<double> clip_norm;
    bool is_automatic;  ///< Whether `grad_accum` is only where it starts.
    std::string_view precision;
  };

  void describe(Fields& f);
  void resolve(Checker& check, const Step& step) const;
  /// Throws BadKey for what does not suit this many ranks.
  void require_fit(std::int64_t world_size, const Step& step) const;

  std::int64_t zero_stage() const {
    return deepspeed && deepspeed->zero_optimization ? deepspeed->zero_optimization->stage : 0;
  }
  /// One process runs a pipeline's recipe in one piece.
  std::int64_t stages(std::int64_t world_size) const { return pipeline && world_size > 1 ? pipeline->stages : 1; }
  /// That each rank splits its share of a batch into.
  std::int64_t microbatches(std::int64_t grad_accum) const {
    return pipeline ? pipeline->num_microbatches.value_or(grad_accum) : grad_accum;
  }

 private:
  void check_automatic_splitting(Checker& check) const;
  void check_deepspeed(Checker& check, const Step& step) const;
};

}  // namespace trainctl
