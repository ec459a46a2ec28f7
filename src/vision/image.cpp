#include "vision/image.h"

#include "vision/decoders/decoders.h"

namespace lathe::vision {

Image decode_image(std::string_view file, Alpha alpha) {
  using namespace decoders;
  if (file.starts_with("\x89PNG")) return turn_upright(decode_png(file, alpha));
  if (file.starts_with("\xFF\xD8\xFF")) return turn_upright(decode_jpeg(file));
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") {
    return turn_upright(decode_webp(file, alpha));
  }
  refuse_format(file);
}

}  // namespace lathe::vision
