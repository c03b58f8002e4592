#include "callbacks/callback_hparams.h"
#include "callbacks/early_stopper.h"
#include "callbacks/kinds.h"

namespace trainctl {

const Registry& CallbackHparams::registry() {
  using namespace callbacks;
  static const Registry all{.kinds = {command(), kind<EarlyStopper>(), grad_monitor(), loss_monitor(), lr_monitor(),
                                      memory_monitor(), mlperf(), speed_monitor(), step_limit(), threshold_stopper(),
                                      timer()}};
  return all;
}

}  // namespace trainctl
