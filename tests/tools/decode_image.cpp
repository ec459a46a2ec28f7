// Decodes and resizes images for tests/e2e/test_images.py. Each line of standard input is
// `SIZE ALPHA FILTER WIDTH HEIGHT`, followed by a file of SIZE bytes; a FILTER of `none` keeps the
// size. Each answer is a line `WIDTH HEIGHT` followed by the pixels, or a line `error: MESSAGE`.

#include <iostream>
#include <map>
#include <string>

#include "vision/image.h"
#include "vision/resize.h"

int main() try {
  using namespace lathe::vision;
  size_t size = 0;
  size_t width = 0;
  size_t height = 0;
  for (std::string alpha, filter; std::cin >> size >> alpha >> filter >> width >> height;) {
    std::string file(size, '\0');
    std::cin.ignore().read(file.data(), size);
    try {
      Image image = decode_image(file, alpha == "drop" ? Alpha::kDrop : Alpha::kOverWhite);
      if (filter != "none") {
        const std::map<std::string, Filter> filters{{"bilinear", Filter::kBilinear},
                                                    {"bicubic", Filter::kBicubic},
                                                    {"lanczos", Filter::kLanczos}};
        image = resize(image, width, height, filters.at(filter));
      }
      std::cout << image.width << ' ' << image.height << '\n';
      std::cout.write(reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size());
    } catch (const ImageError& error) {
      std::cout << "error: " << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
