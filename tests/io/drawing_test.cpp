#include "io/images/drawing.h"

#include <cmath>
#include <set>

#include "io/images/image_samples.h"
#include "support/support.h"

namespace trainctl::test {

namespace {

Image black_image(std::int64_t width, std::int64_t height) {
  Image image(width, height);
  std::fill_n(image.pixels.get(), 3 * width * height, 0);
  return image;
}

std::uint32_t colour_at(const Image& image, std::int64_t x, std::int64_t y) {
  const std::uint8_t* pixel = image.pixels.get() + (3 * ((y * image.box.width) + x));
  return packed_colour(pixel[0], pixel[1], pixel[2]);
}

}  // namespace

TEST_CASE("256 classes have 256 colours") {
  std::set<std::uint32_t> colours;
  for (std::int64_t label = 0; label < 256; ++label) colours.insert(class_colour(label));
  CHECK(colours.size() == 256);
}

TEST_CASE("a drawn mask has a solid outline and a half-transparent inside, and leaves the background") {
  Image image = black_image(6, 1);
  draw_mask(image, std::vector<std::int64_t>{0, 3, 3, 3, 0, -100}, 0);
  CHECK(colour_at(image, 0, 0) == 0);
  CHECK(colour_at(image, 1, 0) == class_colour(3));
  CHECK(colour_at(image, 2, 0) == (class_colour(3) >> 1U & 0x7f7f7fU));
  CHECK(colour_at(image, 5, 0) == 0);
}

TEST_CASE("a drawn box has its frame on its edges and its caption above") {
  Image image = black_image(80, 40);
  draw_detections(image, std::vector<Detection>{{{10, 20, 30, 35}, 0, 0.5F}}, std::vector<std::string>{"cat"});
  CHECK(colour_at(image, 10, 25) == class_colour(0));
  CHECK(colour_at(image, 29, 34) == class_colour(0));
  CHECK(colour_at(image, 10, 10) == class_colour(0));
  CHECK(colour_at(image, 20, 25) == 0);
  CHECK(colour_at(image, 30, 35) == 0);
}

TEST_CASE("a name that is not ASCII is drawn as its class's number, even for a box beyond a tiny image") {
  const auto drawn = [](const std::string& name) {
    Image image = black_image(20, 9);
    const std::vector<Detection> found = {{{-1e30F, std::nanf(""), 1e30F, 50}, 1, 0.5F}};
    draw_detections(image, found, std::vector<std::string>{"other", name});
    return samples_of(image).values;
  };
  CHECK(drawn("猫") == drawn("1"));
  CHECK(drawn("cat") != drawn("1"));
}

}  // namespace trainctl::test
