#pragma once

#include <stdexcept>
#include <type_traits>

#include "device/cuda/kernels/codebook_types.h"
#include "device/cuda/kernels/few_rows.h"
#include "device/cuda/kernels/many_rows.h"

// From a block type to its kernels.
namespace lathe::cuda {

template <class Body>
void with_type(BlockType type, const Body& body) {
  if (type == kPlainTrits) return body(PlainTrits());
  // clang-format off
  switch (type) {
    case BlockType::F32: return body(F32());
    case BlockType::F16: return body(F16());
    case BlockType::BF16: return body(Bf16());
    case BlockType::Q4_0: return body(Q40());
    case BlockType::Q4_1: return body(Q41());
    case BlockType::Q5_0: return body(Q50());
    case BlockType::Q5_1: return body(Q51());
    case BlockType::Q8_0: return body(Q80());
    case BlockType::Q2_K: return body(Q2K());
    case BlockType::Q3_K: return body(Q3K());
    case BlockType::Q4_K: return body(Q4K());
    case BlockType::Q5_K: return body(Q5K());
    case BlockType::Q6_K: return body(Q6K());
    case BlockType::IQ4_NL: return body(Iq4Nl());
    case BlockType::IQ4_XS: return body(Iq4Xs());
    case BlockType::Q1_0: return body(BitCodes<128, 1>());
    case BlockType::Q2_0: return body(BitCodes<64, 2>());
    case BlockType::PQ2_0: return body(BitCodes<128, 2>());
    case BlockType::PTQ1_0: return body(Ptq10());
    case BlockType::MXFP4: return body(Mxfp4());
    case BlockType::NVFP4: return body(Nvfp4());
    case BlockType::IQ1_S: return body(Iq1S());
    case BlockType::IQ1_M: return body(Iq1M());
    case BlockType::IQ2_XXS: return body(Iq2Xxs());
    case BlockType::IQ2_XS: return body(Iq2Xs());
    case BlockType::IQ2_S: return body(Iq2S());
    case BlockType::IQ3_XXS: return body(Iq3Xxs());
    case BlockType::IQ3_S: return body(Iq3S());
    case kScaledTrits: return body(ScaledTrits());
    case BlockType::TQ1_0: break;
  }
  // clang-format on
  throw std::runtime_error("no kernel reads this block type");
}

template <class Launcher>
void launch(const Launcher& launcher, const PackStrips& job) {
  with_type(job.type, [&](auto type) {
    const uint32_t blocks = pieces(job.columns, type.kWeights);
    launcher.template run<PackStripsKernel>(
        {job.strips, pieces(blocks, PackStripsKernel::kWarps)},
        PackStripsKernel::Job{job, blocks, type.kBytes, type.kNarrowAt});
  });
}

template <class Kernel, class Launcher>
void launch_product(const Launcher& launcher, const Multiply& job) {
  launcher.template run<Kernel>(Kernel::Work::grid(job), job);
}

template <class Launcher>
void launch(const Launcher& launcher, const Multiply& job) {
  with_type(job.type, [&](auto type) {
    using Type = decltype(type);
    if (job.tile_size == kSingleTile)
      return launch_product<FewRowsKernel<Type, kSingleTile>>(launcher, job);
    if (job.tile_size == kSmallTile)
      return launch_product<FewRowsKernel<Type, kSmallTile>>(launcher, job);
    launch_product<std::conditional_t<Type::kSumming == Summing::kFloats, ManyFloatRowsKernel<Type>,
                                      ManyRowsKernel<Type>>>(launcher, job);
  });
}

}  // namespace lathe::cuda
