#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "nn/layers/blur.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

struct Blurpool final : AlgorithmHparams {
  static constexpr std::string_view key = "blurpool";
  static constexpr std::string_view summary =
      "Blurs images wherever the model shrinks them, so that small shifts change less.";

  bool replace_convs = true;
  bool replace_maxpools = true;
  bool blur_first = true;
  std::int64_t min_channels = 16;

  void describe(Fields& f) override {
    f("replace_convs", replace_convs, "Act on convolutions with a stride.");
    f("replace_maxpools", replace_maxpools, "Act on max pooling.");
    f("blur_first", blur_first,
      "Blur before a convolution. Otherwise it runs at stride 1, and the blur takes the stride.");
    f("min_channels", min_channels, "Leave convolutions with fewer input channels alone.", {.min = 0});
  }

  bool changes_model() const override { return true; }

  void rewrite(Model& model, RandomKey /*key*/) const override {
    std::int64_t pools = 0;
    std::int64_t convolutions = 0;
    for (const Site& site : surgery_sites(model)) {
      if (auto* pool = site.as<MaxPool2d>(); pool != nullptr && replace_maxpools) {
        site.insert_after("_blur", std::make_unique<Blur>(std::exchange(pool->stride, 1)));
        ++pools;
      }
      auto* convolution = site.as<AffineLayer>();
      if (!replace_convs || convolution == nullptr || !convolution->takes_images()) continue;
      const Conv2dOptions options = convolution->convolution();
      if (options.stride == 1 || convolution->weight.size(1) * options.groups < min_channels) continue;
      if (blur_first) {
        site.insert_before("_blur", std::make_unique<Blur>(1));
      } else {
        convolution->set_stride(1);
        site.insert_after("_blur", std::make_unique<Blur>(options.stride));
      }
      ++convolutions;
    }
    note_surgery(model, "blurpool/num_blurpool_layers", pools);
    note_surgery(model, "blurpool/num_blurconv_layers", convolutions);
  }
};

}  // namespace

Kind algorithms::blurpool() { return kind<Blurpool>(); }

}  // namespace trainctl
