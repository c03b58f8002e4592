#include "train/assemble_device.h"

#include <ATen/Context.h>

#include <cstdlib>

#include "base/log.h"
#include "distributed/session.h"
#include "kernels/cpu.h"
#include "nn/operator_lists.h"

namespace trainctl {
namespace {

/// LibTorch's warnings speak of Python and of its own source.
struct QuietWarnings final : c10::WarningHandler {
  void process(const c10::Warning& warning) override { log::debug("LibTorch: ", warning.msg()); }
};

Precision precision_of(const TrainerHparams& hparams) { return hparams.precision.on(hparams.device->is_gpu()); }

void configure_gpu(bool is_deterministic) {
  if (is_deterministic) ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);
  at::Context& context = at::globalContext();
  context.setDeterministicCuDNN(is_deterministic);
  context.setBenchmarkCuDNN(!is_deterministic);
  context.setAllowTF32CuDNN(false);  // fp32 means fp32.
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
  const std::vector<std::string> none;
  overlay_autocast({policy.autocast_bf16_ops.value_or(none), policy.autocast_fp32_ops.value_or(none)});
}

/// In place, so that every layer that holds the tensor sees it there.
void move_to(const Tensor& tensor, at::Device device) { tensor.set_data(tensor.tensor_data().to(device)); }

void move_state(const Assembly& assembly, at::Device device) {
  const State& state = assembly.state;
  const std::map<std::string, NamedTensors> kept_by_algorithms = assembly.hooks.tensors();
  for (const StoreEntry& entry : state.tensors) {
    move_to(entry.tensor, device);
    for (const auto& [algorithm, tensors] : kept_by_algorithms) {
      if (tensors.contains(entry.name)) move_to(tensors.at(entry.name), device);
    }
  }
  if (!state.optimizer) return;
  for (const auto& [name, tensor] : state.optimizer->state()) {
    if (tensor.is_floating_point()) move_to(tensor, device);  // Steps are counted on the host.
  }
}

}  // namespace

int prepare_device(const TrainerHparams& hparams) {
  static QuietWarnings warnings;
  c10::WarningUtils::set_warning_handler(&warnings);
  hparams.device->claim();
  if (hparams.device->is_gpu()) configure_gpu(hparams.deterministic_mode);
  configure_precision(hparams);
  return kernels::configure_cpu(
      hparams.num_threads ? hparams.num_threads : std::optional<std::int64_t>(dist::share_of_cores()),
      hparams.deterministic_mode);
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

void settle(Assembly& assembly, const TrainerHparams& hparams) {
  Model& model = assembly.state.model;
  assembly.strategy->begin(assembly.state);
  if (precision_of(hparams) == Precision::bf16) model.lower_type = at::kBFloat16;
  if (precision_of(hparams) == Precision::fp16) model.lower_type = at::kHalf;
  // Each rank sees only its own GPU.
  if (hparams.device->is_gpu()) move_state(assembly, model.device = at::Device(at::kCUDA, 0));
  kernels::return_freed_memory();
}

}  // namespace trainctl
