#include "nn/recompute.h"

#include "core/autocast.h"
#include "kernels/autograd.h"

namespace trainctl {

Tensor recomputed(const LayerPass& pass, const Tensor& input, const std::vector<Tensor>& parameters,
                  const Context& context) {
  Tensors sources = {input};
  sources.append(parameters.begin(), parameters.end());
  const Tensor output = [&] {
    const at::NoGradGuard no_grad;
    return pass(input, context);
  }();
  // The batch may be gone by then. Dropout repeats itself, as it is a function of the key.
  const Context kept{.mode = context.mode,
                     .key = context.key,
                     .device = context.device,
                     .frees_weights = context.frees_weights,
                     .memo = context.memo};
  return kernels::with_gradient("trainctl::recompute_backward", output, sources,
                                [pass, sources, kept, lower_type = Autocast::type_on(context.device.type()),
                                 side = context.side != nullptr ? *context.side : NamedTensors()](const Tensor& grad) {
                                  const at::AutoGradMode tracks(true);
                                  Tensors again = sources;
                                  again[0] = sources[0].detach().requires_grad_(sources[0].requires_grad());
                                  const Tensor repeated = [&] {
                                    const Autocast precision(kept.device.type(), lower_type);
                                    Context own = kept;
                                    own.side = &side;
                                    return pass(again[0], own);
                                  }();
                                  return kernels::gradients_for(repeated, grad, again);
                                });
}

}  // namespace trainctl
