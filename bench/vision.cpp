// Times the encoding of one image, with no text model.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>
#include <random>
#include <string>

#include "base/mapped_file.h"
#include "base/units.h"
#include "device/cpu/cpu_device.h"
#include "vision/network.h"

namespace lathe::vision {
namespace {

constexpr const char* kUsage =
    "usage: vision_bench PROJECTOR IMAGE [-t THREADS] [-r RUNS] [--isa NAME]\n"
    "                    [--image-max-tokens N] [--int8]\n"
    "IMAGE is a file, or a size such as 448x448 for noise. --int8 adds a run with int8 weights,\n"
    "and gives its error.";

using Flags = std::map<std::string, std::string>;

Flags read_flags(int count, char** words) {
  Flags flags{
      {"-t", "2"}, {"-r", "1"}, {"--isa", ""}, {"--image-max-tokens", "0"}, {"--int8", "no"}};
  if (count < 3) fail<UsageError>("{}", kUsage);
  for (int i = 3; i < count; ++i) {
    const std::string flag = words[i];
    if (!flags.contains(flag) || (flag != "--int8" && i + 1 == count)) {
      fail<UsageError>("{}", kUsage);
    }
    flags[flag] = flag == "--int8" ? "yes" : words[++i];
  }
  return flags;
}

Image read_image(const char* argument, Alpha alpha) {
  Image image;
  if (std::filesystem::exists(argument) ||
      std::sscanf(argument, "%5zux%5zu", &image.width, &image.height) != 2) {
    return decode_image(MappedFile(argument).text(), alpha);
  }
  if (const size_t pixels = image.width * image.height; pixels == 0 || pixels > kMaxImagePixels) {
    fail<UsageError>("an image has from 1 to {} pixels", kMaxImagePixels);
  }
  image.pixels.resize(image.width * image.height * Image::kChannels);
  std::generate(image.pixels.begin(), image.pixels.end(), std::mt19937(1));
  return image;
}

size_t resident_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::vector<float> measure(const Flags& flags, const Encoder& encoder, bool int8,
                           const std::shared_ptr<const PreparedImage>& image) {
  using Clock = std::chrono::steady_clock;
  Compute compute(kernels::select(flags.at("--isa")), std::max(std::stoi(flags.at("-t")), 1));
  const std::unique_ptr<Device> device = make_cpu_device(compute);
  const size_t empty = resident_bytes();
  const Network network(*device, encoder, int8);
  const size_t loaded = resident_bytes();
  std::vector<float> rows;
  for (int run = 0; run < std::max(std::stoi(flags.at("-r")), 1); ++run) {
    const auto encoding = network.begin(image);
    double seconds = 0;
    double longest = 0;
    size_t peak = loaded;
    for (bool done = false; !done;) {
      const Clock::time_point start = Clock::now();
      done = encoding->step(*device);
      const double step = std::chrono::duration<double>(Clock::now() - start).count();
      seconds += step;
      longest = std::max(longest, step);
      peak = std::max(peak, resident_bytes());
    }
    rows = encoding->take_rows();
    fmt::print("{} {}: {:.2f} s, longest step {:.3f} s, weights {}, peak beyond them {}\n",
               compute.kernels.name, int8 ? "int8" : "as stored", seconds, longest,
               format_bytes(loaded - std::min(empty, loaded)), format_bytes(peak - loaded));
  }
  return rows;
}

void print_error(std::span<const float> exact, std::span<const float> rounded, size_t width) {
  double error = 0;
  double norm = 0;
  double least_cosine = 1;
  for (size_t row = 0; row < exact.size(); row += width) {
    double dot = 0;
    double exact_squares = 0;
    double rounded_squares = 0;
    for (size_t i = row; i < row + width; ++i) {
      dot += double{exact[i]} * rounded[i];
      exact_squares += double{exact[i]} * exact[i];
      rounded_squares += double{rounded[i]} * rounded[i];
    }
    error += exact_squares + rounded_squares - 2 * dot;
    norm += exact_squares;
    least_cosine = std::min(least_cosine, dot / std::sqrt(exact_squares * rounded_squares));
  }
  fmt::print("int8 error: {:.2f}% of the rows' RMS; least cosine of a row {:.5f}\n",
             100 * std::sqrt(std::max(error, 0.0) / norm), least_cosine);
}

void run(int count, char** words) {
  const Flags flags = read_flags(count, words);
  const Checkpoint source = Checkpoint::vision_half(words[1]);
  const Encoder encoder = describe_encoder(source);
  const size_t limit = std::stoul(flags.at("--image-max-tokens"));
  const auto image = std::make_shared<const PreparedImage>(encoder.preprocess(
      read_image(words[2], encoder.alpha), limit == 0 ? kUsualRows : limit, Delimiters()));
  fmt::print("{}: {} rows from {} x {} pixels, {} times\n", encoder.name, image->rows,
             image->tiles.front().width, image->tiles.front().height, image->tiles.size());
  const std::vector<float> exact = measure(flags, encoder, /*int8=*/false, image);
  if (flags.at("--int8") == "no") return;
  print_error(exact, measure(flags, encoder, /*int8=*/true, image), encoder.output_width);
}

}  // namespace
}  // namespace lathe::vision

int main(int argc, char** argv) {
  try {
    lathe::vision::run(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
