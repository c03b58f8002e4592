#include <bit>
#include <cmath>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "algorithms/token_rows.h"
#include "core/hooks.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

/// Press and others, 2022. Heads beyond a power of two take every second slope of the next one.
std::vector<float> slopes_for(std::int64_t heads) {
  const auto whole = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  std::vector<float> slopes;
  for (std::int64_t head = 1; head <= heads; ++head) {
    const double place = head <= whole ? static_cast<double>(head) : static_cast<double>(head - whole) - 0.5;
    slopes.push_back(static_cast<float>(std::exp2(-8 * place / static_cast<double>(whole))));
  }
  return slopes;
}

struct Alibi final : AlgorithmHparams {
  static constexpr std::string_view key = "alibi";
  static constexpr std::string_view summary =
      "Replaces learned positions by a penalty on distance, so that a model trains on short rows and takes long ones.";

  std::optional<std::int64_t> heads_per_layer;
  std::int64_t max_sequence_length = 8192;
  double train_sequence_length_scaling = 0.25;
  std::array<std::optional<std::string>, 5> python_paths;

  static constexpr std::array<std::pair<std::string_view, std::string_view>, 5> shipped_paths = {{
      {"position_embedding_attribute", "module.transformer.wpe"},
      {"attention_module_name", "transformers.models.gpt2.modeling_gpt2.GPT2Attention"},
      {"attr_to_replace", "_attn"},
      {"alibi_attention", "composer.algorithms.alibi._gpt2_alibi._attn"},
      {"mask_replacement_function", "composer.algorithms.alibi._gpt2_alibi.enlarge_mask"},
  }};

  void describe(Fields& f) override {
    f("heads_per_layer", heads_per_layer, "If it is given, it must be the model's.", {.min = 1});
    f("max_sequence_length", max_sequence_length, "The most tokens that the model takes afterwards.",
      {.min = 1, .max = 1e8});
    f("train_sequence_length_scaling", train_sequence_length_scaling,
      "Training rows are cut into more rows of this share of their length.", {.above = 0, .max = 1});
    for (std::size_t i = 0; i < python_paths.size(); ++i) {
      f(shipped_paths.at(i).first, python_paths.at(i),
        "Not needed. If it is given, it must be Composer's value for GPT-2.");
    }
  }

  void resolve(Checker& check) override {
    for (std::size_t i = 0; i < python_paths.size(); ++i) {
      const auto& [name, shipped] = shipped_paths.at(i);
      if (python_paths.at(i) && python_paths.at(i) != shipped) {
        check.fail(name, "Python is not run, and only ", shipped, " is known; remove this key");
      }
    }
  }

  bool changes_model() const override { return true; }

  void adjust(ModelNeeds& needs) const override {
    needs.usual_length = needs.positions;
    needs.positions = max_sequence_length;
    needs.takes_all_positions = true;
  }

  void rewrite(Model& model, RandomKey /*key*/) const override {
    std::int64_t count = 0;
    for (const Site& site : surgery_sites(model)) {
      Attention* attention =
          site.as<SelfAttention>() != nullptr ? &site.as<SelfAttention>()->attention() : site.as<Attention>();
      if (site.as<Positions>() != nullptr) site.remove();
      if (attention == nullptr) continue;
      const AttentionOptions& options = attention->options();
      if (!options.causal || !options.frequencies.empty()) {
        throw BadKey("", "is for causal attention with learned positions, as in gpt2; remove it");
      }
      if (heads_per_layer && heads_per_layer != options.heads) {
        throw BadKey("heads_per_layer", "the model has ", options.heads, "; leave it out");
      }
      attention->penalise_distance(slopes_for(options.heads));
      ++count;
    }
    note_surgery(model, "alibi/num_attention_layers", count);
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    if (train_sequence_length_scaling == 1) return nullptr;
    require_next_tokens(site.data);
    require_running_text(site.sample_batch());
    const std::int64_t full = site.data.input_shape[0];
    const std::int64_t length = whole_product(static_cast<double>(full), train_sequence_length_scaling);
    if (length == 0 || full % length != 0) {
      throw BadKey("train_sequence_length_scaling", "does not cut rows of ", full,
                   " tokens into equal parts; write 1, 0.5 or the like");
    }
    if (std::ranges::count(site.earlier, "seq_length_warmup") > 0) {
      throw BadKey("", "must come before seq_length_warmup; move it up");
    }
    return at_event(Event::after_dataloader, [full, length](State& state) { recut_rows(state, full, length); });
  }
};

}  // namespace

Kind algorithms::alibi() { return kind<Alibi>(); }

}  // namespace trainctl
