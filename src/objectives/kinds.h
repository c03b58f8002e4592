#pragma once

#include "config/fields.h"

namespace trainctl::objectives {

Kind classification();
Kind regression();
Kind multi_label();
Kind causal_lm();
Kind masked_lm();
Kind dpo();
Kind token_classification();
Kind embedding();
Kind reranking();
Kind segmentation();
Kind detection();
Kind distillation();
Kind multi_head();
Kind own_loss();

}  // namespace trainctl::objectives
