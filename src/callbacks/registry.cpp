#include "callbacks/early_stopper.h"
#include "callbacks/speed_monitor.h"

namespace trainctl {

const Registry& CallbackHparams::registry() {
  static const Registry callbacks{
      .kinds = {kind<EarlyStopper>(), kind<SpeedMonitor>()},
      .refusals = {{{"lr_monitor"}, "this callback is not built yet; every step's rate is in metrics.jsonl, as `lr`"},
                   {{"grad_monitor", "memory_monitor", "mlperf"},
                    "this callback is not built yet; there are early_stopper and speed_monitor"}}};
  return callbacks;
}

}  // namespace trainctl
