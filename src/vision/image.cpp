#include "vision/image.h"

#include "vision/decoders/decoders.h"

namespace lathe::vision {
namespace {

struct Decoder {
  Image (*read_header)(std::string_view file);
  decoders::Decoded (*decode)(std::string_view file, Alpha alpha);
};

Decoder decoder_for(std::string_view file) {
  using namespace decoders;
  if (file.starts_with("\x89PNG")) return {read_png_header, decode_png};
  if (file.starts_with("\xFF\xD8\xFF")) return {read_jpeg_header, decode_jpeg};
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") {
    return {read_webp_header, decode_webp};
  }
  if (file.starts_with("GIF8")) return {read_gif_header, decode_gif};
  if (file.starts_with("BM")) return {read_bmp_header, decode_bmp};
  refuse_format(file);
}

}  // namespace

Image read_image_header(std::string_view file) { return decoder_for(file).read_header(file); }

Image decode_image(std::string_view file, Alpha alpha) {
  return decoders::turn_upright(decoder_for(file).decode(file, alpha));
}

}  // namespace lathe::vision
