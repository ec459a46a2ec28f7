#include "vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

// Two passes, each rounded to bytes, with weights in fixed point. The order of the floating-point
// operations decides how a weight rounds, so none may be rearranged.
namespace lathe::vision {
namespace resampling {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

double triangle(double offset) { return std::max(1 - std::abs(offset), 0.0); }

// Keys' cubic with a = -0.5.
double cubic(double offset) {
  const double x = std::abs(offset);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double sinc(double x) {
  const double angle = x * std::numbers::pi;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

double lanczos(double offset) {
  return offset >= -3 && offset < 3 ? sinc(offset) * sinc(offset / 3) : 0;
}

struct Kernel {
  double (*weight)(double offset);
  double reach;
};

Kernel kernel_of(Filter filter) {
  if (filter == Filter::kBilinear) return {triangle, 1};
  return filter == Filter::kBicubic ? Kernel{cubic, 2} : Kernel{lanczos, 3};
}

// The source samples that make one output sample.
struct Window {
  size_t first = 0;
  std::vector<int32_t> weights;
};

std::vector<Window> windows(size_t from, size_t to, Filter filter) {
  const Kernel kernel = kernel_of(filter);
  const double step = static_cast<double>(from) / to;
  const double stretch = std::max(step, 1.0);  // shrinking widens the kernel
  const double reach = kernel.reach * stretch;
  std::vector<Window> all(to);
  std::vector<double> exact;
  for (size_t i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * step;
    const auto first = static_cast<size_t>(std::max(std::floor(centre - reach + 0.5), 0.0));
    const size_t end = std::min(static_cast<size_t>(std::floor(centre + reach + 0.5)), from);
    exact.clear();
    for (size_t at = first; at < end; ++at)
      exact.push_back(kernel.weight((at - centre + 0.5) * (1 / stretch)));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    all[i].first = first;
    for (const double weight : exact) {
      all[i].weights.push_back(std::lround(weight / total * (1 << kFractionBits)));
    }
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return std::clamp(sum >> kFractionBits, 0, 255); }

Image with_width(const Image& image, size_t width, Filter filter) {
  const std::vector<Window> columns = windows(image.width, width, filter);
  Image result{width, image.height, std::vector<uint8_t>(width * image.height * Image::kChannels)};
  uint8_t* out = result.pixels.data();
  for (size_t y = 0; y < image.height; ++y) {
    for (const Window& window : columns) {
      const uint8_t* in = &image.pixels[(y * image.width + window.first) * Image::kChannels];
      int32_t red = kHalf;
      int32_t green = kHalf;
      int32_t blue = kHalf;
      for (const int32_t weight : window.weights) {
        red += weight * *in++;
        green += weight * *in++;
        blue += weight * *in++;
      }
      *out++ = to_byte(red);
      *out++ = to_byte(green);
      *out++ = to_byte(blue);
    }
  }
  return result;
}

Image with_height(const Image& image, size_t height, Filter filter) {
  const size_t row_bytes = image.width * Image::kChannels;
  Image result{image.width, height, std::vector<uint8_t>(height * row_bytes)};
  uint8_t* out = result.pixels.data();
  std::vector<int32_t> sums;
  for (const Window& window : windows(image.height, height, filter)) {
    sums.assign(row_bytes, kHalf);
    const uint8_t* in = &image.pixels[window.first * row_bytes];
    for (const int32_t weight : window.weights) {
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    out = std::transform(sums.begin(), sums.end(), out, to_byte);
  }
  return result;
}

}  // namespace
}  // namespace resampling

Image resize(const Image& image, size_t width, size_t height, Filter filter) {
  using resampling::with_height;
  using resampling::with_width;
  if (width == 0 || height == 0 || image.pixels.empty()) fail("an image cannot have a side of 0");
  if (width == image.width)
    return height == image.height ? image : with_height(image, height, filter);
  if (height == image.height) return with_width(image, width, filter);
  // The order changes the rounding. Rows go first if more than twice as many are lost as columns.
  const bool height_first =
      height < image.height && image.height + 2 * width > height + 2 * image.width;
  return height_first ? with_width(with_height(image, height, filter), width, filter)
                      : with_height(with_width(image, width, filter), height, filter);
}

Image pad(const Image& image, size_t width, size_t height) {
  Image padded{width, height, std::vector<uint8_t>(width * height * Image::kChannels)};
  const size_t line = image.width * Image::kChannels;
  for (size_t y = 0; y < image.height; ++y)
    std::copy_n(&image.pixels[y * line], line, &padded.pixels[y * width * Image::kChannels]);
  return padded;
}

}  // namespace lathe::vision
