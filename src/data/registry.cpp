#include "data/cifar.h"
#include "data/digits.h"
#include "data/image_folder.h"
#include "data/imagenet.h"
#include "data/mnist.h"
#include "data/synthetic.h"
#include "data/table.h"
#include "data/tensors.h"

namespace trainctl {

const Registry& DatasetHparams::registry() {
  static const Registry datasets{
      .kinds = {kind<Digits>(), kind<Mnist>(), kind<FashionMnist>(), kind<Cifar10>(), kind<Cifar100>(),
                kind<Synthetic>(), kind<TableData>(), kind<ImageFolder>(), kind<ImageNet>(), kind<TensorData>()},
      .refusals = {{{"wds_mnist", "wds_cifar10", "wds_cifar20", "wds_cifar100"},
                    "WebDataset shards cannot be read yet; use mnist, cifar10 or cifar100"},
                   {{"ade20k", "brats", "coco", "lm", "glue", "c4", "text", "wds_tinyimagenet200", "wds_imagenet1k",
                     "wds_ade20k"},
                    "this data set is not built yet; tensors reads any data as arrays"}}};
  return datasets;
}

}  // namespace trainctl
