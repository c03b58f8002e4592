#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"

namespace trainctl {

/// Of those that take one kind of targets, the first is the default.
const Registry& ObjectiveHparams::registry() {
  static const Registry all{.kinds = {
                                objectives::classification(),
                                objectives::regression(),
                                objectives::multi_label(),
                                objectives::causal_lm(),
                                objectives::masked_lm(),
                                objectives::dpo(),
                                objectives::token_classification(),
                                objectives::embedding(),
                                objectives::reranking(),
                                objectives::segmentation(),
                                objectives::detection(),
                                objectives::distillation(),
                                objectives::multi_head(),
                                objectives::own_loss(),
                            }};
  return all;
}

}  // namespace trainctl
