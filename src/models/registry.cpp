#include "models/dense/kinds.h"
#include "models/exported.h"
#include "models/hub/from_pretrained.h"
#include "models/layers/layers.h"
#include "models/tabular/mlp.h"
#include "models/tabular/tabular.h"
#include "models/text/families.h"
#include "models/vision/efficientnet.h"
#include "models/vision/mnist_classifier.h"
#include "models/vision/resnet.h"
#include "models/vision/resnet_cifar.h"
#include "models/vision/timm.h"
#include "models/vision/vit_small.h"

namespace trainctl {

const Registry& ModelHparams::registry() {
  static const Registry models{
      .kinds = {kind<Mlp>(), kind<Tabular>(), kind<Layers>(), kind<Exported>(), kind<MnistClassifier>(),
                kind<ResnetCifar>(), kind<Resnet>(), kind<EfficientNetB0>(), kind<VitSmall>(), kind<Timm>(),
                model_keys::gpt2(), model_keys::llama(), model_keys::bert(), model_keys::bert_classification(),
                from_pretrained_kind(), unet_kind(), deeplabv3_kind(), fpn_detector_kind(), ssd_kind()}};
  return models;
}

}  // namespace trainctl
