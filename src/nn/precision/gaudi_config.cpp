#include "nn/precision/gaudi_config.h"

#include <map>

#include "base/files.h"
#include "config/binding.h"
#include "config/checker.h"
#include "io/files/json_tree.h"
#include "nn/precision/operator_lists.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

struct PolicyFile final : PrecisionPolicy {
  void describe(Fields& f) override {
    PrecisionPolicy::describe(f);
    f.ignore({"transformers_version", "optimum_version"});
  }
  void resolve(Checker& /*check*/) override {}  // The recipe may yet replace a list.
};

PolicyFile read_policy(const fs::path& file) {
  PolicyFile policy;
  Problems problems;
  Node tree = parse_json_object(read_file(file), file);
  for (Node& value : tree.children) value.origin = {file};
  read_hparams(policy, tree, problems);
  problems.throw_if_any();
  return policy;
}

}  // namespace

PrecisionPolicy PrecisionPolicy::usual() {
  PrecisionPolicy policy;
  policy.use_fused_adam = true;
  policy.use_fused_clip_norm = true;
  policy.use_dynamic_shapes = true;
  return policy;
}

void PrecisionPolicy::describe(Fields& f) {
  f("use_fused_adam", use_fused_adam,
    "Update the weights with the fused kernel, whichever the optimizer. Otherwise with its plain twin.");
  f("use_fused_clip_norm", use_fused_clip_norm, "The same for the norm of the gradients.");
  f("use_torch_autocast", use_torch_autocast, "Turns bf16 on.");
  f("use_dynamic_shapes", use_dynamic_shapes,
    "Pad a batch of text to its longest row. Otherwise to the data's length.");
  f("autocast_bf16_ops", autocast_bf16_ops,
    "Operators that run in bf16, or under fp16 in that: conv2d, pow.Tensor_Scalar.");
  f("autocast_fp32_ops", autocast_fp32_ops, "Operators that run in fp32.");
  f.refuse({"use_habana_mixed_precision", "hmp_opt_level", "hmp_is_verbose", "hmp_bf16_ops", "hmp_fp32_ops"},
           "is from before autocast; the keys are use_torch_autocast, autocast_bf16_ops and autocast_fp32_ops");
}

void PrecisionPolicy::resolve(Checker& check) {
  try {
    require_valid_lists();
  } catch (const BadKey& error) {
    check.fail(error.path(), error.cause());
  }
}

void PrecisionPolicy::require_valid_lists() const {
  std::map<std::string, const Operators*> lists_by_overload;
  for (const auto& [key, list] :
       {std::pair("autocast_bf16_ops", &autocast_bf16_ops), {"autocast_fp32_ops", &autocast_fp32_ops}}) {
    for (const std::string& name : list->value_or(std::vector<std::string>())) {
      try {
        for (const std::string& overload : overloads_of(name)) {
          if (lists_by_overload.try_emplace(overload, list).first->second == list) continue;
          throw BadValue(name, " is in autocast_bf16_ops too; take it out of one of the lists");
        }
      } catch (const BadValue& error) {
        throw BadKey(key, error.what());
      }
    }
  }
}

std::string PrecisionPolicy::to_json() const {
  PrecisionPolicy six_keys = *this;
  return trainctl::to_json(dump_hparams(six_keys, nullptr));
}

void GaudiConfig::describe(Fields& f) {
  f("from", from, "A JSON file, a folder with gaudi_config.json, or a Hub id. The keys beside this one win over it.",
    {.is_shorthand = true});
  f("revision", revision, "A branch, tag or commit on the Hub. Default: main.");
  f("cache_dir", cache_dir, "Where a download is kept. Default: the Hub's usual cache.");
  f("token_environ", token_environ, "The variable that holds the token for the Hub. Default: HF_TOKEN.");
  PrecisionPolicy::describe(f);
}

void GaudiConfig::resolve(Checker& check) {
  const bool is_on_hub = from && !path_exists(*from);
  for (const auto& [key, is_set] : {std::pair("revision", revision.has_value()),
                                    {"cache_dir", cache_dir.has_value()},
                                    {"token_environ", token_environ.has_value()}}) {
    if (is_set && !is_on_hub) check.fail(key, "is for a policy that `from` names on the Hub; remove this key");
  }
  if (from && (is_on_hub || !(revision || cache_dir || token_environ))) {
    PolicyFile stored = read_policy(find_file());
    const Fields own(*this);
    for (const Field& field : Fields(stored)) {
      if (field.has_value() && !check.given(field.name)) own.find(field.name)->read(field.write());
    }
  }
  from.reset();
  revision.reset();
  cache_dir.reset();
  token_environ.reset();
  PrecisionPolicy::resolve(check);
}

fs::path GaudiConfig::find_file() const {
  const fs::path& name = from.value();
  if (std::error_code ignored; !fs::is_directory(name, ignored) && (path_exists(name) || name.extension() == ".json")) {
    return name;
  }
  HubAccess access{.cache_folder = cache_dir};
  if (token_environ) access.token = variable_or(token_environ->c_str());
  if (access.token == "") {
    throw Error(ExitCode::environment, "gaudi_config.token_environ: ", *token_environ,
                " is not set; set it to a token");
  }

  return Repository(revision ? cat(name.native(), '@', *revision) : name.native(), Repository::Type::model, access)
      .get(gaudi_config_file);
}

}  // namespace trainctl
