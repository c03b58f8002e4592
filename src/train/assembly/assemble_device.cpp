#include "train/assembly/assemble_device.h"

#include <ATen/Context.h>

#include <cstdlib>

#include "base/log.h"
#include "core/device.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/devices.h"
#include "distributed/launch/session.h"
#include "kernels/cpu/threads.h"
#include "kernels/saved_activations.h"
#include "nn/passes/fill.h"
#include "nn/passes/frozen_formats.h"
#include "nn/precision/operator_lists.h"
#include "train/assembly/assemble_optimizer.h"
#include "train/memory/memory_plan.h"

namespace trainctl {
namespace {

/// LibTorch's warnings speak of Python and of its own source.
struct QuietWarnings final : c10::WarningHandler {
  void process(const c10::Warning& warning) override { log::debug("LibTorch: ", warning.msg()); }
};

void quieten_libtorch() {
  static QuietWarnings warnings;
  c10::WarningUtils::set_warning_handler(&warnings);
}

/// Ranks must agree on it, or only some would scale their losses.
bool& all_gpus_have_bf16() {
  static bool verdict = false;
  return verdict;
}

void configure_gpu(bool is_deterministic, bool allows_tf32) {
  if (is_deterministic) ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);
  at::Context& context = at::globalContext();
  context.setDeterministicCuDNN(is_deterministic);
  allow_convolution_timing(true);
  context.setAllowTF32CuDNN(allows_tf32);
  context.setAllowTF32CuBLAS(allows_tf32);
}

void configure_precision(const TrainerHparams& hparams) {
  const PrecisionPolicy policy = hparams.precision.policy();
  const Precision precision = precision_of(hparams);
  if (hparams.precision.named == Precision::amp && precision == Precision::fp32) {
    log::info("precision amp is fp32 on a CPU");
  }
  if (hparams.precision.named == Precision::fp32 && precision == Precision::bf16) {
    log::warning(
        "gaudi_config turns bf16 on, though precision is fp32; for fp32, set gaudi_config.use_torch_autocast=false");
  }
  if (precision == Precision::fp32 && policy.has_lists()) {
    log::warning("gaudi_config: its lists of operators have no effect in fp32; add --bf16");
  }
  if (hparams.precision.allow_tf32 && !hparams.device->is_gpu()) {
    log::info("allow_tf32: a CPU has no TF32, and keeps fp32");
  }
  kernels::saves_bfloat = hparams.precision.frozen_dtype == FrozenDtype::int8;
  const std::vector<std::string> none;
  overlay_autocast({policy.autocast_bf16_ops.value_or(none), policy.autocast_fp32_ops.value_or(none)});
}

/// In place, so that every layer that holds the tensor sees it there.
void move_to(const Tensor& tensor, at::Device device) {
  if (!device.is_cpu()) tensor.set_data(tensor.tensor_data().to(device));
}

/// Each goes to the device as soon as it is filled, so the host never holds them all.
void take_device_of_run(Model& model, const TrainerHparams& hparams) {
  if (precision_of(hparams) == Precision::bf16) model.lower_type = at::kBFloat16;
  if (precision_of(hparams) == Precision::fp16) model.lower_type = at::kHalf;
  // Each rank sees only its own GPU.
  if (hparams.device->is_gpu()) model.device = at::Device(at::kCUDA, 0);
}

void fill_for_inference(const Model& model, const Recipe& trained) {
  TensorStore tensors = gather_tensors(*model.root);
  freeze_for_inference(model, tensors, trained);
  if (model.device.is_cpu()) require_room_for_weights(tensors);
  for (const StoreEntry& entry : tensors) {
    fill_entry(entry);
    move_to(entry.tensor, model.device);
  }
}

void fill_and_move(Assembly& assembly, at::Device device) {
  const State& state = assembly.state;
  for (const StoreEntry& entry : state.tensors) {
    fill_entry(entry);
    move_to(entry.tensor, device);
  }
  std::vector<NamedTensors> kept;
  for (const auto& [algorithm, tensors] : assembly.hooks.tensors()) kept.push_back(tensors);
  if (state.optimizer) kept.push_back(state.optimizer->state());
  for (const NamedTensors& tensors : kept) {
    for (const auto& [name, tensor] : tensors) {
      materialized(tensor);
      if (tensor.is_floating_point()) move_to(tensor, device);  // Steps are counted on the host.
    }
  }
}

at::Device device_for_inference(const TrainerHparams& trained, std::optional<DeviceRequest> request) {
  if (request ? *request == DeviceRequest::cpu : !trained.may_use_gpu()) return at::kCPU;
  quieten_libtorch();
  if (dist::count_gpus() == 0) {
    if (request == DeviceRequest::gpu) throw dist::no_gpu();
    return at::kCPU;
  }
  configure_gpu(true, false);
  return {at::kCUDA, 0};
}

}  // namespace

int prepare_device(const TrainerHparams& hparams) {
  quieten_libtorch();
  hparams.device->claim();
  const bool is_gpu = hparams.device->is_gpu();
  if (is_gpu) configure_gpu(hparams.deterministic_mode, hparams.precision.allow_tf32);
  all_gpus_have_bf16() = !dist::on_any_rank(is_gpu && !gpu_has_bf16());
  configure_precision(hparams);
  return kernels::configure_cpu(
      hparams.num_threads ? hparams.num_threads : std::optional<std::int64_t>(dist::share_of_cores()),
      hparams.deterministic_mode);
}

Precision precision_of(const TrainerHparams& hparams) {
  return hparams.precision_on(hparams.device->is_gpu(), all_gpus_have_bf16());
}

void freeze_for_inference(const Model& model, TensorStore& tensors, const Recipe& recipe) {
  // Of a model that is used as it was published, nothing has been trained.
  const bool is_untrained = model.has_pretrained_weights && model.trained.empty();
  for (const StoreEntry& entry : is_untrained ? tensors : frozen_parameters(recipe, tensors, model.trained)) {
    entry.tensor.requires_grad_(false);
  }
  recipe.within("frozen_dtype", [&] { choose_frozen_formats(model, tensors, recipe->precision.frozen_dtype); });
}

void place_for_inference(Model& model, const Recipe& trained, std::optional<DeviceRequest> request) {
  model.device = device_for_inference(trained.hparams(), request);
  fill_for_inference(model, trained);
}

void place_beside_run(Model& model, const Recipe& trained, const TrainerHparams& run) {
  take_device_of_run(model, run);
  fill_for_inference(model, trained);
}

void prepare_steps(State& state, const TrainerHparams& hparams) {
  state.fuses_norm = hparams.precision.policy().use_fused_clip_norm;
  if (hparams.grad_accum.is_automatic) state.automatic_microbatches = 1;
  if (precision_of(hparams) != Precision::fp16) return;
  LossScaler& scaler = state.loss_scaler.emplace();
  if (const auto& deepspeed = hparams.parallel.deepspeed; deepspeed && deepspeed->fp16) {
    scaler.scale = std::exp2(static_cast<double>(deepspeed->fp16->initial_scale_power));
    scaler.window = deepspeed->fp16->loss_scale_window;
  }
}

void move_to_device(Assembly& assembly, const TrainerHparams& hparams) {
  Model& model = assembly.state.model;
  std::erase_if(assembly.state.tensors, [](const StoreEntry& entry) { return !entry.placement.is_held; });
  take_device_of_run(model, hparams);
  if (!assembly.loader && model.device.is_cpu()) require_room_for_weights(assembly.state.tensors);
  fill_and_move(assembly, model.device);
  kernels::return_freed_memory();
}

}  // namespace trainctl
