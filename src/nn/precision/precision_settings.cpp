#include "nn/precision/precision_settings.h"

#include "base/encoding.h"
#include "base/files.h"
#include "base/log.h"
#include "config/checker.h"
#include "nn/precision/operator_lists.h"

namespace trainctl {
namespace {

std::vector<std::string> operators_in(const std::string& variable, const fs::path& file) {
  if (!path_exists(file)) {
    throw Error(ExitCode::bad_data, variable, ": there is no file ", file, "; name one with an operator on each line");
  }
  std::vector<std::string> names;
  for (int number = 1; const std::string& line : split(decode_text(read_file(file), file), "\n")) {
    const std::string name(trim(std::string_view(line).substr(0, line.find('#'))));
    try {
      if (!name.empty()) overloads_of(names.emplace_back(name));
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_recipe, file, ':', number, ": ", variable, ": ", error.what());
    }
    ++number;
  }
  return names;
}

}  // namespace

void PrecisionSettings::describe(Fields& f) {
  f("precision", named,
    "bf16 and fp16 compute in that type, with weights in fp32. amp is bf16 on a GPU that has it, fp16 on an older one, "
    "and fp32 on a CPU. --bf16 is short for precision=bf16.");
  f("allow_tf32", allow_tf32,
    "On a GPU, let fp32 matmuls and convolutions round their inputs to TF32, which is faster.", {.since = 2});
  f("frozen_dtype", frozen_dtype,
    "How the frozen weights of linear layers are kept and multiplied. Default: in 16 bits if they were published so, "
    "which loses nothing, and otherwise fp32.",
    {.since = 2});
  f("gaudi_config", gaudi_config,
    "A policy for types and fused kernels. Without one, kernels are fused and shapes are dynamic.",
    {.optional = true, .full_paths_only = true});
}

void PrecisionSettings::resolve(Checker& check) const {
  if (named == Precision::fp16 && policy().use_torch_autocast) {
    check.fail("precision", "gaudi_config turns bf16 on; write bf16, or set gaudi_config.use_torch_autocast=false");
  }
}

Precision PrecisionSettings::resolved(Precision amp_type) const {
  if (policy().use_torch_autocast) return Precision::bf16;
  return named == Precision::amp ? amp_type : named;
}

void PrecisionSettings::take_list(std::string_view key, const std::map<std::string, std::string>& variables,
                                  bool may_use_gpu) {
  const bool is_lower = key == "autocast_bf16_ops";
  std::string variable;
  for (const char* name : is_lower ? std::array{"LOWER_LIST", "PT_HPU_AUTOCAST_LOWER_PRECISION_OPS_LIST"}
                                   : std::array{"FP32_LIST", "PT_HPU_AUTOCAST_FP32_OPS_LIST"}) {
    if (!variables.contains(name) || variables.at(name).empty()) continue;
    if (!variable.empty() && variables.at(variable) != variables.at(name)) {
      throw Error(ExitCode::bad_recipe, name, ": means the same as ", variable,
                  ", but names another file; unset one of them");
    }
    variable = name;
  }
  if (variable.empty()) return;
  if (resolved(may_use_gpu ? Precision::bf16 : Precision::fp32) == Precision::fp32) {
    log::warning(variable, ": has no effect in fp32; add --bf16, or unset it");
    return;
  }
  if (!gaudi_config) {
    gaudi_config.entries.push_back({"", std::make_shared<GaudiConfig>()});
    static_cast<PrecisionPolicy&>(*gaudi_config) = PrecisionPolicy::usual();
  }
  (is_lower ? gaudi_config->autocast_bf16_ops : gaudi_config->autocast_fp32_ops) =
      operators_in(variable, expand_home(variables.at(variable)));
}

}  // namespace trainctl
