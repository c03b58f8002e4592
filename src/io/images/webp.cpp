#include <webp/decode.h>
#include <webp/demux.h>

#include "io/images/image.h"

namespace trainctl {

namespace {

const std::uint8_t* data_of(std::string_view bytes) { return reinterpret_cast<const std::uint8_t*>(bytes.data()); }

}  // namespace

ImageHeader webp_header(std::string_view bytes) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data_of(bytes), bytes.size(), &features) != VP8_STATUS_OK) {
    throw BadImage("its header is damaged");
  }
  if (features.has_animation != 0) throw BadImage("it is an animation");
  ImageHeader header{features.width, features.height};
  const WebPData whole{data_of(bytes), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&whole), WebPDemuxDelete);
  if (WebPChunkIterator exif{}; chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.exif = {reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size};
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

Image decode_webp(std::string_view bytes, const ImageRequest& request) {
  const ImageHeader header = webp_header(bytes);
  const int depth = request.background ? 4 : 3;
  Image image(header.width, header.height, depth);
  const auto decode = request.background ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const std::int64_t row_size = header.width * depth;
  if (decode(data_of(bytes), bytes.size(), image.pixels.get(), static_cast<std::size_t>(row_size * header.height),
             static_cast<int>(row_size)) == nullptr) {
    throw BadImage("it is truncated or damaged");
  }
  if (request.background) blend_onto(image, *request.background);
  return image;
}

}  // namespace trainctl
