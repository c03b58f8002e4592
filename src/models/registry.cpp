#include "models/exported.h"
#include "models/layers/layers.h"
#include "models/tabular/mlp.h"
#include "models/text/bert.h"
#include "models/text/gpt2.h"
#include "models/text/llama.h"
#include "models/vision/efficientnet.h"
#include "models/vision/mnist_classifier.h"
#include "models/vision/resnet.h"
#include "models/vision/resnet_cifar.h"
#include "models/vision/timm.h"
#include "models/vision/vit_small.h"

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
