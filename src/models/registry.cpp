#include "models/exported.h"
#include "models/layers.h"
#include "models/mlp.h"
#include "models/mnist_classifier.h"
#include "models/resnet_cifar.h"

namespace trainctl {

const Registry& ModelHparams::registry() {
  static const Registry models{
      .kinds = {kind<Mlp>(), kind<Layers>(), kind<Exported>(), kind<MnistClassifier>(), kind<ResnetCifar>()},
      .refusals = {{{"resnet", "efficientnetb0", "vit_small_patch16", "timm", "unet", "deeplabv3", "ssd", "gpt2",
                     "bert", "bert_classification"},
                    "this model is not built yet; describe it with layers, or bring it from PyTorch with exported"}}};
  return models;
}

}  // namespace trainctl
