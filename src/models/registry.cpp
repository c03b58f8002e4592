#include "models/mlp.h"
#include "models/mnist_classifier.h"
#include "models/resnet_cifar.h"

namespace trainctl {

const Registry& ModelHparams::registry() {
  static const Registry models{
      .kinds = {kind<Mlp>(), kind<MnistClassifier>(), kind<ResnetCifar>()},
      .refusals = {{{"resnet", "efficientnetb0", "vit_small_patch16", "timm", "unet", "deeplabv3", "ssd"},
                    "this model is not built yet; the nearest is resnet_cifar"},
                   {{"gpt2", "bert", "bert_classification", "layers", "exported"},
                    "this model is not built yet; there are mlp, mnist_classifier and resnet_cifar"}}};
  return models;
}

}  // namespace trainctl
