#include "data/arrays/synthetic.h"
#include "data/arrays/tensors.h"
#include "data/dense/box_folder.h"
#include "data/dense/mask_folder.h"
#include "data/image/image_folder.h"
#include "data/published/c4.h"
#include "data/published/cifar.h"
#include "data/published/dense_sets.h"
#include "data/published/digits.h"
#include "data/published/glue.h"
#include "data/published/imagenet.h"
#include "data/published/lm.h"
#include "data/published/mnist.h"
#include "data/published/webdataset.h"
#include "data/table/table.h"
#include "data/tagged/tagged_text.h"
#include "data/text/text.h"

namespace trainctl {

const Registry& DatasetHparams::registry() {
  static const Registry datasets{
      .kinds = {kind<Digits>(),
                kind<Mnist>(),
                kind<FashionMnist>(),
                kind<Cifar10>(),
                kind<Cifar100>(),
                kind<Synthetic>(),
                kind<TableData>(),
                kind<ImageFolder>(),
                kind<MaskFolder>(),
                kind<BoxFolder>(),
                kind<ImageNet>(),
                ade20k_kind(),
                brats_kind(),
                coco_kind(),
                kind<TensorData>(),
                kind<TextData>(),
                kind<TaggedText>(),
                kind<LmData>(),
                kind<GlueData>(),
                kind<C4Data>(),
                kind<WdsMnist>(),
                kind<WdsCifar10>(),
                kind<WdsCifar100<20>>("wds_cifar20", "CIFAR-100 in its 20 coarse classes, from tar shards."),
                kind<WdsCifar100<100>>("wds_cifar100", "CIFAR-100, from tar shards."),
                kind<WdsTinyImageNet>(),
                kind<WdsImageNet>(),
                wds_ade20k_kind()}};
  return datasets;
}

}  // namespace trainctl
