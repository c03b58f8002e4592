#include "parallel/parallel_settings.h"

namespace trainctl {

void PipelineHparams::describe(Fields& f) {
  f.required("stages", stages, "Ranks that one copy of the model is spread over. Further ranks hold further copies.",
             {.min = 2, .max = 1024});
  f("schedule", schedule, "interleaved gives each stage several chunks of the model, and leaves it idle less.");
  f("num_microbatches", num_microbatches,
    "That a copy's share of the batch is split into. Default: grad_accum, or else twice the stages.",
    {.min = 1, .max = 1e4});
  f("num_model_chunks", num_model_chunks, "For each stage. Default: 2 if interleaved, otherwise 1.",
    {.min = 1, .max = 64});
}

void PipelineHparams::resolve(Checker& check) {
  const bool is_interleaved = schedule == PipelineSchedule::interleaved;
  if (!num_model_chunks) num_model_chunks = is_interleaved ? 2 : 1;
  if (num_model_chunks > 1 && !is_interleaved) {
    check.fail("num_model_chunks", "1f1b has one chunk a stage; set schedule: interleaved");
  }
}

void ZeroHparams::describe(Fields& f) {
  f("stage", stage, "0 shards nothing, 1 the optimizer's state, 2 the gradients too, and 3 the weights too.",
    {.min = 0, .max = 3});
  f.refuse({"offload_optimizer", "offload_param", "cpu_offload"}, "offloading is not built; remove this key");
  f.refuse({"overlap_comm", "contiguous_gradients", "reduce_scatter", "reduce_bucket_size", "allgather_bucket_size",
            "allgather_partitions", "stage3_prefetch_bucket_size", "stage3_param_persistence_threshold",
            "stage3_max_live_parameters", "stage3_max_reuse_distance", "stage3_gather_16bit_weights_on_model_save",
            "sub_group_size"},
           "tunes DeepSpeed's own engine, which does not run here; remove this key");
}

void DeepSpeedHparams::describe(Fields& f) {
  f("zero_optimization", zero_optimization, "What is sharded over the ranks.");
  f("train_batch_size", train_batch_size, "Must equal the recipe's.");
  f("gradient_accumulation_steps", gradient_accumulation_steps, "Must equal grad_accum.");
  f("train_micro_batch_size_per_gpu", train_micro_batch_size_per_gpu,
    "Must equal what the batch, the ranks and grad_accum give.");
  f("gradient_clipping", gradient_clipping, "Must equal grad_clip_norm, or be 0 without it.");
  f("fp16", fp16, "The loss scaler of precision fp16.", {.optional = true});
  f("bf16", bf16, "DeepSpeed's switch for bfloat16.", {.optional = true});
  f.refuse({"optimizer", "scheduler"}, "comes from the recipe's own optimizer and schedulers; remove this key");
  f.refuse({"amp", "steps_per_print", "wall_clock_breakdown", "zero_allow_untested_optimizer",
            "activation_checkpointing", "prescale_gradients"},
           "is for DeepSpeed's own engine, which does not run here; remove this key");
}

void ParallelSettings::describe(Fields& f) {
  f("dist_timeout", timeout,
    "Seconds after which a frozen or cut-off rank ends the run. Default: 15, and 300 for all to start.",
    {.min = 1, .max = 1e6});
  f("collective_timeout", collective_timeout,
    "Seconds for which ranks may wait in a collective while no rank computes, reads or writes.",
    {.min = 2, .max = 1e6, .since = 2});
  f("ddp_sync_strategy", sync_strategy,
    "Average gradients during the last microbatch's backward pass (the default), during each, or after all.");
  f("sync_batch_norm", sync_batch_norm, "Batch norm takes its statistics over all ranks' microbatches.");
  f("deepspeed", deepspeed, "ZeRO, in the words of DeepSpeed's configuration.",
    {.optional = true, .full_paths_only = true});
  f("pipeline", pipeline, "Spreads the model's layers over ranks.", {.optional = true});
}

void ParallelSettings::resolve(Checker& check, const Step& step) const {
  if (pipeline && check.is_valid("pipeline")) {
    std::optional<std::int64_t>& count = pipeline->num_microbatches;
    if (!count) count = step.grad_accum > 1 ? step.grad_accum : 2 * pipeline->stages;
    if (step.grad_accum > 1 && count != step.grad_accum) {
      check.fail("pipeline.num_microbatches", "differs from grad_accum, which means the same; remove one of them");
    }
    if (pipeline->schedule == PipelineSchedule::interleaved && *count % pipeline->stages != 0) {
      check.fail("pipeline.num_microbatches", "interleaved needs a multiple of the ", pipeline->stages,
                 " stages; change it");
    }
    if (zero_stage() >= 2) {
      check.fail("deepspeed.zero_optimization.stage", "a pipeline keeps its gradients until the step's end; write 1");
    }
    if (sync_strategy && sync_strategy != SyncStrategy::forced_sync) {
      check.fail("ddp_sync_strategy",
                 "a pipeline averages after all microbatches; write forced_sync, or remove this key");
    }
  }
  if (step.is_automatic) check_automatic_splitting(check);
  if (deepspeed && check.is_valid("deepspeed")) check_deepspeed(check, step);
}

/// A rank that runs out of memory must not leave the others waiting in a collective.
void ParallelSettings::check_automatic_splitting(Checker& check) const {
  const auto refuse = [&](bool conflicts, std::string_view other) {
    if (conflicts) check.fail("grad_accum", "auto does not work with ", other, "; write a number");
  };
  refuse(static_cast<bool>(pipeline), "a pipeline");
  refuse(zero_stage() >= 2, cat("ZeRO stage ", zero_stage()));
  refuse(sync_batch_norm, "sync_batch_norm");
  refuse(sync_strategy && sync_strategy != SyncStrategy::forced_sync, "a ddp_sync_strategy other than forced_sync");
  refuse(deepspeed && (deepspeed->gradient_accumulation_steps || deepspeed->train_micro_batch_size_per_gpu),
         "DeepSpeed's own count of microbatches");
}

void ParallelSettings::check_deepspeed(Checker& check, const Step& step) const {
  const auto agree = [&](std::string_view type, const DeepSpeedPrecision& section) {
    if (section.enabled.value_or(true) == (step.precision == type)) return;
    check.fail(cat("deepspeed.", type), "disagrees with precision, which is ", step.precision,
               "; make them agree, or remove this key");
  };
  if (deepspeed->fp16) agree("fp16", *deepspeed->fp16);
  if (deepspeed->bf16) agree("bf16", *deepspeed->bf16);
  if (zero_stage() >= 2 && sync_strategy && sync_strategy != SyncStrategy::multi_auto_sync) {
    check.fail("ddp_sync_strategy", "ZeRO stage ", zero_stage(),
               " reduces during each backward pass; write multi_auto_sync, or remove this key");
  }
  const auto compare = [&](std::string_view key, auto written, std::string_view own_key, auto own) {
    if (written && written != own) {
      check.fail(cat("deepspeed.", key), "is ", *written, ", but ", own_key, " is ", own,
                 "; make them equal, or remove this key");
    }
  };
  compare("train_batch_size", deepspeed->train_batch_size, "train_batch_size", step.batch_size);
  compare("gradient_accumulation_steps", deepspeed->gradient_accumulation_steps, "grad_accum",
          microbatches(step.grad_accum));
  compare("gradient_clipping", deepspeed->gradient_clipping, "grad_clip_norm", step.clip_norm.value_or(0));
}

void ParallelSettings::require_fit(std::int64_t world_size, const Step& step) const {
  if (world_size % stages(world_size) != 0) {
    throw BadKey("pipeline.stages", counted(world_size, "rank"), " cannot be split into pipelines of ",
                 pipeline->stages, "; start a multiple of that");
  }
  const std::int64_t copies = world_size / stages(world_size);
  const std::int64_t parts = copies * microbatches(step.grad_accum);
  if (step.batch_size < parts) {
    throw BadKey("train_batch_size", "is the batch of all ranks, and ", step.batch_size, " samples cannot make ", parts,
                 " microbatches; raise it, or use fewer ranks or microbatches");
  }
  if (const auto size = deepspeed ? deepspeed->train_micro_batch_size_per_gpu : std::nullopt;
      size && (step.batch_size % parts != 0 || *size != step.batch_size / parts)) {
    throw BadKey("deepspeed.train_micro_batch_size_per_gpu", "is ", *size, ", but ", step.batch_size, " samples make ",
                 parts, " microbatches; make them agree, or remove this key");
  }
}

}  // namespace trainctl
