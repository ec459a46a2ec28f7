#include "tools/evaluate/vision/canvas.h"

#include <ft2build.h>
#include <png.h>
#include FT_FREETYPE_H

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "base/modules.h"
#include "base/strings.h"

namespace lathe::vision_suite {
namespace {

namespace fs = std::filesystem;

constexpr std::array kFontFiles{"DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono.ttf"};

std::vector<fs::path> usual_font_folders() {
  std::vector<fs::path> folders{bundled_path("fonts")};
  const char* data_folders = std::getenv("XDG_DATA_DIRS");
  for (const std::string_view data : split_at(data_folders == nullptr ? "" : data_folders, ':')) {
    if (data.starts_with('/')) folders.push_back(fs::path(data) / "fonts");
  }
  folders.insert(folders.end(), {"/usr/share/fonts", "/usr/local/share/fonts", "/Library/Fonts"});
  if (const char* home = std::getenv("HOME")) {
    for (const char* place : {".local/share/fonts", ".fonts", "Library/Fonts"})
      folders.push_back(fs::path(home) / place);
  }
  return folders;
}

fs::path find_font(const fs::path& folder, const char* name) {
  for (const fs::path& root : folder.empty() ? usual_font_folders() : std::vector{folder}) {
    std::error_code error;
    fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied,
                                           error);
    for (; !error && entry != fs::end(entry); entry.increment(error)) {
      if (entry->path().filename() == name) return entry->path();
    }
  }
  fail(
      "the font {} is not in {}; install the package fonts-dejavu-core, or give its folder with "
      "--fonts",
      name, folder.empty() ? "the system's font folders" : folder.string());
}

FT_GlyphSlot load_glyph(FT_Face face, char letter, FT_Int32 flags) {
  if (FT_Load_Char(face, letter, flags) != 0)
    fail("the font has a damaged '{}'; reinstall it", letter);
  return face->glyph;
}

}  // namespace

Fonts::Fonts(const fs::path& folder) : library_(nullptr, FT_Done_FreeType) {
  FT_Library library = nullptr;
  if (FT_Init_FreeType(&library) != 0) fail("FreeType could not start");
  library_.reset(library);
  for (size_t i = 0; i < faces_.size(); ++i) {
    const fs::path file = find_font(folder, kFontFiles[i]);
    if (FT_New_Face(library, file.c_str(), 0, &faces_[i]) != 0) {
      fail("{} cannot be read as a font; reinstall it, or give another folder with --fonts",
           file.string());
    }
  }
}

FT_Face Fonts::face(Typeface typeface, int pixels) const {
  FT_Face chosen = faces_[static_cast<size_t>(typeface)];
  if (FT_Set_Pixel_Sizes(chosen, 0, pixels) != 0) fail("the font cannot be scaled; reinstall it");
  return chosen;
}

Canvas::Canvas(const Fonts& fonts, int width, int height, Colour background) : fonts_(fonts) {
  image_.width = width;
  image_.height = height;
  image_.pixels.resize(image_.width * image_.height * vision::Image::kChannels);
  rectangle({0, 0, width, height}, background);
}

void Canvas::rectangle(Box box, Colour colour) {
  for (int y = 0; y < box.height; ++y) {
    for (int x = 0; x < box.width; ++x) blend(box.left + x, box.top + y, colour, 255);
  }
}

void Canvas::rounded(Box box, double radius, Colour colour) {
  shape(box, colour, [&](double x, double y) {
    const double across = x - std::clamp(x, radius, box.width - radius);
    const double down = y - std::clamp(y, radius, box.height - radius);
    return across * across + down * down <= radius * radius;
  });
}

void Canvas::triangle(Box box, Colour colour) {
  shape(box, colour,
        [&](double x, double y) { return std::abs(2 * x / box.width - 1) <= y / box.height; });
}

void Canvas::text(int x, int middle, std::string_view ascii, const TextStyle& style) {
  FT_Face face = fonts_.face(style.typeface, style.pixels);
  const auto advance = [](FT_GlyphSlot glyph) { return static_cast<int>(glyph->advance.x / 64); };
  int width = 0;
  for (const char letter : ascii) width += advance(load_glyph(face, letter, FT_LOAD_DEFAULT));
  if (style.anchor == TextStyle::Anchor::kCentre) x -= width / 2;
  if (style.anchor == TextStyle::Anchor::kRight) x -= width;
  const int baseline = middle + load_glyph(face, '0', FT_LOAD_RENDER)->bitmap_top / 2;
  for (const char letter : ascii) {
    FT_GlyphSlot glyph = load_glyph(face, letter, FT_LOAD_RENDER);
    const FT_Bitmap& bitmap = glyph->bitmap;
    for (int row = 0; row < static_cast<int>(bitmap.rows); ++row) {
      for (int column = 0; column < static_cast<int>(bitmap.width); ++column) {
        blend(x + glyph->bitmap_left + column, baseline - glyph->bitmap_top + row, style.colour,
              bitmap.buffer[row * bitmap.pitch + column]);
      }
    }
    x += advance(glyph);
  }
}

std::string Canvas::png() const {
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = image_.width;
  header.height = image_.height;
  header.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&header, file.data(), &size, 0, image_.pixels.data(), 0, nullptr) ==
      0) {
    fail("a picture could not be encoded: {}", header.message);
  }
  return file.substr(0, size);
}

void Canvas::shape(Box box, Colour colour, const std::function<bool(double, double)>& covers) {
  constexpr int kSamples = 4;  // along each side of a pixel
  for (int y = 0; y < box.height; ++y) {
    for (int x = 0; x < box.width; ++x) {
      unsigned hits = 0;
      for (int down = 0; down < kSamples; ++down) {
        for (int across = 0; across < kSamples; ++across) {
          hits += covers(x + (across + 0.5) / kSamples, y + (down + 0.5) / kSamples) ? 1 : 0;
        }
      }
      blend(box.left + x, box.top + y, colour, hits * 255 / (kSamples * kSamples));
    }
  }
}

void Canvas::blend(int x, int y, Colour colour, unsigned opacity) {
  if (static_cast<size_t>(x) >= image_.width || static_cast<size_t>(y) >= image_.height) {
    fail("a picture does not fit its canvas; check that the fonts are DejaVu's own");
  }
  uint8_t* channel = &image_.pixels[(y * image_.width + x) * vision::Image::kChannels];
  for (const int shift : {16, 8, 0}) {
    *channel = (((colour >> shift) & 0xFF) * opacity + *channel * (255 - opacity) + 127) / 255;
    ++channel;
  }
}

}  // namespace lathe::vision_suite
