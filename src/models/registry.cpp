#include "models/bert.h"
#include "models/efficientnet.h"
#include "models/exported.h"
#include "models/gpt2.h"
#include "models/layers.h"
#include "models/llama.h"
#include "models/mlp.h"
#include "models/mnist_classifier.h"
#include "models/resnet.h"
#include "models/resnet_cifar.h"
#include "models/timm.h"
#include "models/vit_small.h"

namespace trainctl {

const Registry& ModelHparams::registry() {
  static const Registry models{
      .kinds = {kind<Mlp>(), kind<Layers>(), kind<Exported>(), kind<MnistClassifier>(), kind<ResnetCifar>(),
                kind<Resnet>(), kind<EfficientNetB0>(), kind<VitSmall>(), kind<Timm>(), kind<Gpt2>(), kind<Llama>(),
                kind<Bert>(), kind<BertClassification>()},
      .refusals = {{{"unet", "deeplabv3", "ssd"},
                    "segmentation and detection models are not built yet; bring one from PyTorch with exported"}}};
  return models;
}

}  // namespace trainctl
