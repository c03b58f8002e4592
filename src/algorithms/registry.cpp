#include "algorithms/algorithm_hparams.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {

const Registry& AlgorithmHparams::registry() {
  using namespace algorithms;
  static const Registry all{.kinds = {agc(),
                                      alibi(),
                                      augmix(),
                                      blurpool(),
                                      channels_last(),
                                      colout(),
                                      cutmix(),
                                      cutout(),
                                      ema(),
                                      factorize(),
                                      ghost_batchnorm(),
                                      label_smoothing(),
                                      layer_freezing(),
                                      mixup(),
                                      no_op_model(),
                                      progressive_resizing(),
                                      randaugment(),
                                      sam(),
                                      scale_schedule(),
                                      selective_backprop(),
                                      seq_length_warmup(),
                                      squeeze_excite(),
                                      stochastic_depth(),
                                      swa()}};
  return all;
}

std::unique_ptr<Algorithm> AlgorithmHparams::build(const AlgorithmSite& /*site*/) const { return nullptr; }

std::vector<Selection::Entry> in_acting_order(const Choices<AlgorithmHparams>& algorithms) {
  std::vector<Selection::Entry> entries = algorithms.entries;
  std::ranges::stable_partition(entries,
                                [](const Selection::Entry& entry) { return algorithm_of(entry).goes_first(); });
  return entries;
}

bool changes_model(const std::string& entry) {
  const Kind* kind = AlgorithmHparams::registry().find(split(entry, "+")[0]);
  return kind != nullptr && static_cast<const AlgorithmHparams&>(*kind->make()).changes_model();
}

}  // namespace trainctl
