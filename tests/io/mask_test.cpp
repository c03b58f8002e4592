#include "io/images/mask.h"

#include "support/support.h"

namespace trainctl::test {

namespace {

using Values = std::vector<std::uint32_t>;

StoredMask golden_mask(const std::string& name) { return decode_mask(contents_of(GOLDEN_DIR "/masks/" + name)); }

}  // namespace

TEST_CASE("a palette's indices and colours are kept") {
  for (const std::string name : {"palette.png", "palette.tif", "palette.bmp"}) {
    CAPTURE(name);
    const StoredMask mask = golden_mask(name);
    CHECK(mask.encoding == MaskEncoding::palette);
    CHECK(mask.values == Values{0, 1, 2, 3, 0, 1});
    CHECK(mask.palette.at(1) == 0x800000);
    CHECK(mask.palette.at(3) == 0x0909c8);
  }
}

TEST_CASE("a mask's grey levels are not scaled") {
  const std::vector<std::tuple<std::string, int, Values>> examples = {{"grey.bmp", 8, {0, 1, 2, 3, 0, 1}},
                                                                      {"bit.bmp", 1, {0, 0, 1, 1, 0, 0}},
                                                                      {"bit.tif", 1, {0, 0, 1, 1, 0, 0}},
                                                                      {"float.tif", 16, {0, 1, 2, 3, 0, 1}},
                                                                      {"deep.tif", 16, {0, 1000, 2000, 3000, 0, 1000}}};
  for (const auto& [name, bit_depth, values] : examples) {
    CAPTURE(name);
    const StoredMask mask = golden_mask(name);
    CHECK(mask.encoding == MaskEncoding::grey);
    CHECK(mask.bit_depth == bit_depth);
    CHECK(mask.values == values);
    CHECK_FALSE(mask.is_lossy);
  }
}

TEST_CASE("a mask is turned upright") {
  const StoredMask mask = golden_mask("turned.png");
  CHECK(mask.width == 2);
  CHECK(mask.values == Values{3, 0, 0, 1, 1, 2});
}

TEST_CASE("transparent pixels count as 0, and the alpha of one colour is the mask") {
  const StoredMask cut_out = golden_mask("cut_out.webp");
  CHECK(cut_out.encoding == MaskEncoding::colour);
  CHECK(cut_out.values == Values{0, 0x090102, 0x090204, 0x090306, 0, 0x090102});
  CHECK_FALSE(cut_out.is_lossy);
  const StoredMask alpha = golden_mask("alpha.png");
  CHECK(alpha.encoding == MaskEncoding::grey);
  CHECK(alpha.values == Values{0, 85, 170, 255, 0, 85});
}

TEST_CASE("a JPEG mask is marked as lossy") {
  const StoredMask mask = golden_mask("grey.jpg");
  CHECK(mask.is_lossy);
  CHECK(mask.encoding == MaskEncoding::grey);
  CHECK(mask.values.size() == 6);
}

TEST_CASE("a mask of fractions is refused") {
  CHECK_THROWS_WITH(golden_mask("fractions.tif"), ContainsSubstring("it has the value 0.5"));
}

TEST_CASE("a truncated mask is refused") {
  for (const std::string name : {"palette.png", "palette.bmp", "deep.tif", "cut_out.webp"}) {
    const std::string bytes = contents_of(GOLDEN_DIR "/masks/" + name);
    CHECK_THROWS_AS(decode_mask(bytes.substr(0, bytes.size() * 2 / 3)), BadImage);
  }
}

TEST_CASE("a written mask reads back in its encoding and depth") {
  std::vector<StoredMask> masks = {{3, 1, MaskEncoding::colour, 8, {0x010203, 0, 0xffffff}}};
  for (const int bits : {1, 2, 4, 8, 16}) {
    masks.push_back({3, 1, MaskEncoding::grey, bits, {0, (1U << bits) - 1, 1}});
    if (bits < 16) masks.push_back({3, 1, MaskEncoding::palette, bits, {1, 0, 1}, {0x102030, 0x405060}});
  }
  for (const StoredMask& mask : masks) {
    const StoredMask read = decode_mask(encode_mask_png(mask));
    CHECK(read.encoding == mask.encoding);
    CHECK(read.bit_depth == mask.bit_depth);
    CHECK(read.values == mask.values);
    CHECK(read.palette == mask.palette);
  }
}

TEST_CASE("a written image reads back") {
  for (const int bits : {8, 16}) {
    const Image image(3, 2, 3, bits);
    const int size = 18 * bits / 8;
    for (int i = 0; i < size; ++i) image.pixels[i] = static_cast<std::uint8_t>(7 * i);
    const std::string bytes = encode_png(image);
    const Image read = EncodedImage(bytes).decode({});
    REQUIRE(read.bit_depth == bits);
    CHECK(std::equal(image.pixels.get(), image.pixels.get() + size, read.pixels.get()));
  }
}

}  // namespace trainctl::test
