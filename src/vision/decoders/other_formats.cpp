#include <array>

#include "base/placeholder.h"
#include "vision/decoders/decoders.h"

namespace lathe::vision::decoders {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kConvert = "convert it to one of these";
constexpr std::string_view kSendFrames = "send single frames of it as images";

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
  std::string_view remedy = kConvert;
};

// The first match counts.
constexpr std::array kSignatures{
    Signature{0, "II*\0"sv, "a TIFF"},
    Signature{0, "MM\0*"sv, "a TIFF"},
    Signature{0, "\xFF\x0A", "a JPEG XL"},
    Signature{4, "JXL ", "a JPEG XL"},
    Signature{0, "%PDF", "a PDF", "render its pages as images"},
    Signature{4, "ftypavi", "an AVIF"},
    Signature{4, "ftyphe", "a HEIC"},
    Signature{4, "ftypmif1", "a HEIC or AVIF"},
    Signature{4, "ftypqt", "a QuickTime video", kSendFrames},
    Signature{4, "ftyp", "an MP4 video", kSendFrames},
    Signature{0, "\x1A\x45\xDF\xA3", "a WebM or Matroska video", kSendFrames},
    Signature{8, "AVI ", "an AVI video", kSendFrames},
};

[[noreturn]] void refuse_as(std::string_view description, std::string_view remedy) {
  fail<ImageError>("the image is {}, and only PNG, JPEG, WebP, GIF and BMP are read; {}",
                   description, remedy);
}

}  // namespace

void refuse_format(std::string_view file) {
  for (const Signature& signature : kSignatures) {
    if (file.size() > signature.offset &&
        file.substr(signature.offset).starts_with(signature.bytes)) {
      refuse_as(signature.description, signature.remedy);
    }
  }
  if (file.empty()) fail<ImageError>("the image is empty; send the bytes of a PNG, JPEG or WebP");
  if (const auto placeholder = recognize_placeholder(file)) {
    fail<ImageError>("the image is {}; {}", placeholder->description, placeholder->remedy);
  }
  constexpr size_t kLongestProlog = 1024;
  if (file.substr(0, kLongestProlog).find("<svg") != std::string_view::npos) {
    refuse_as("an SVG", "render it as one of these");
  }
  refuse_as("in no known format", kConvert);
}

}  // namespace lathe::vision::decoders
