#include "optim/adam.h"
#include "optim/cosine_warmrestart.h"
#include "optim/decay_schedulers.h"
#include "optim/muon.h"
#include "optim/radam.h"
#include "optim/rmsprop.h"
#include "optim/sgd.h"
#include "optim/step_schedulers.h"

namespace trainctl {

const Registry& OptimizerHparams::registry() {
  static const Registry optimizers{.kinds = {kind<Sgd>(), kind<DecoupledSgdw>(), kind<Adam>(), kind<AdamW>(),
                                             kind<DecoupledAdamW>(), kind<RAdam>(), kind<RmsProp>(), kind<Muon>()}};
  return optimizers;
}

const Registry& Scheduler::registry() {
  static const Registry schedulers{
      .kinds = {kind<StepDecay>(), kind<MultiStep>(), kind<ConstantFactor>(), kind<LinearDecay>(),
                kind<ExponentialDecay>(), kind<CosineDecay>(), kind<CosineWarmRestart>(), kind<PolynomialDecay>(),
                kind<MultiStepWithWarmup>(), kind<LinearDecayWithWarmup>(), kind<CosineDecayWithWarmup>()}};
  return schedulers;
}

}  // namespace trainctl
