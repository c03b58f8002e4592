#include "data/cifar.h"
#include "data/digits.h"
#include "data/mnist.h"
#include "data/synthetic.h"

namespace trainctl {

const Registry& DatasetHparams::registry() {
  static const Registry datasets{
      .kinds = {kind<Digits>(), kind<Mnist>(), kind<FashionMnist>(), kind<Cifar10>(), kind<Cifar100>(),
                kind<Synthetic>()},
      .refusals = {
          {{"wds_mnist", "wds_cifar10", "wds_cifar20", "wds_cifar100"},
           "WebDataset shards cannot be read yet; use mnist, cifar10 or cifar100"},
          {{"imagenet", "ade20k", "brats", "coco", "lm", "glue", "c4", "table", "image_folder", "text", "tensors",
            "wds_tinyimagenet200", "wds_imagenet1k", "wds_ade20k"},
           "this data set is not built yet; mnist reads any images in IDX files, and synthetic makes any shape"}}};
  return datasets;
}

}  // namespace trainctl
