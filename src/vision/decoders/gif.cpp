#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "vision/decoders/decoders.h"

namespace lathe::vision::decoders {
namespace {

class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) refuse_damaged("GIF", "its header cannot be read");
  }
  GifReader(const GifReader&) = delete;

  // A frame that reaches beyond the canvas enlarges it, as in Pillow.
  Image read_header() {
    if (!find_frame()) refuse_damaged("GIF", "it has no frame");
    require(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width <= 0 || frame.Height <= 0) refuse_damaged("GIF", "its frame is empty");
    Image image{static_cast<size_t>(std::max(gif_->SWidth, frame.Left + frame.Width)),
                static_cast<size_t>(std::max(gif_->SHeight, frame.Top + frame.Height)),
                {}};
    check_size(image.width, image.height);
    return image;
  }

  Image read_pixels(Alpha alpha) {
    Image image = read_header();
    const GifImageDesc& frame = gif_->Image;
    std::vector<GifPixelType> indices(image.width * image.height, std::max(transparent_, 0));
    for (const Sweep sweep : frame.Interlace ? kInterlaced : kPlain) {
      for (int y = sweep.first; y < frame.Height; y += sweep.step) {
        require(DGifGetLine(gif_.get(), &indices[(frame.Top + y) * image.width + frame.Left],
                            frame.Width));
      }
    }
    const Palette palette = read_palette(alpha);
    if (find_frame()) refuse_animation("GIF");
    image.pixels.resize(indices.size() * Image::kChannels);
    auto out = image.pixels.begin();
    for (const GifPixelType index : indices)
      out = std::copy_n(palette[index].begin(), Image::kChannels, out);
    return image;
  }

 private:
  using Palette = std::array<std::array<uint8_t, Image::kChannels>, 256>;
  struct Sweep {
    int first;
    int step;
  };
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static inline const std::vector<Sweep> kPlain{{0, 1}};
  static inline const std::vector<Sweep> kInterlaced{{0, 8}, {4, 8}, {2, 4}, {1, 2}};

  // Returns false at the end of the file.
  bool find_frame() {
    for (GifRecordType type = UNDEFINED_RECORD_TYPE;; read_extension()) {
      require(DGifGetRecordType(gif_.get(), &type));
      if (type != EXTENSION_RECORD_TYPE) return type == IMAGE_DESC_RECORD_TYPE;
    }
  }

  // A block starts with its length.
  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    require(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) require(DGifGetExtensionNext(gif_.get(), &block));
  }

  // A file without colours is grey.
  Palette read_palette(Alpha alpha) const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette palette{};
    for (size_t i = 0; i < palette.size(); ++i) {
      if (map == nullptr) {
        palette[i].fill(i);
      } else if (i < static_cast<size_t>(map->ColorCount)) {
        palette[i] = {map->Colors[i].Red, map->Colors[i].Green, map->Colors[i].Blue};
      }
    }
    if (alpha == Alpha::kOverWhite && transparent_ != NO_TRANSPARENT_COLOR)
      palette[transparent_].fill(255);
    return palette;
  }

  void require(int status) const {
    if (status == GIF_OK) return;
    const char* cause = GifErrorString(gif_->Error);
    refuse_damaged("GIF", cause == nullptr ? "it cannot be read" : cause);
  }

  static int on_read(GifFileType* gif, GifByteType* destination, int count) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t copied = rest.copy(reinterpret_cast<char*>(destination), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

Image read_gif_header(std::string_view file) { return GifReader(file).read_header(); }

Decoded decode_gif(std::string_view file, Alpha alpha) {
  return {GifReader(file).read_pixels(alpha), {}, {}};
}

}  // namespace lathe::vision::decoders
