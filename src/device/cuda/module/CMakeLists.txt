# Only this module links CUDA, and statically, so the program starts on a machine that has none.
if(LATHE_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_program(LATHE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT LATHE_CUDA OR NOT LATHE_NVCC)
  return()
endif()

# All are assembled from Ampere's PTX, which the driver of any other card compiles for itself.
set(LATHE_CUDA_CODE "sm_80,sm_89,sm_90,sm_120" CACHE STRING "The cards to compile for")
# A fused multiply-add must be one that the source asks for, as on the CPU.
set(flags -std=c++20 -O2 --expt-relaxed-constexpr --fmad=false --threads 2 -cudart static
          "-gencode=arch=compute_80,code=[${LATHE_CUDA_CODE},compute_80]"
          -Xcompiler=-fPIC,-fvisibility=hidden -Xlinker=--exclude-libs=ALL)
# The tarball's loader knows only Debian's folders, and other systems keep the driver in these.
list(APPEND flags -Xlinker=--enable-new-dtags,-rpath=/usr/lib64:/usr/lib/wsl/lib:/usr/local/nvidia/lib64)
if(LATHE_TESTS)
  list(APPEND flags -Xptxas=--warn-on-spills,--warning-as-error)
endif()

set(module ${PROJECT_BINARY_DIR}/lathe-cuda.so)
add_custom_command(
  OUTPUT ${module}
  COMMAND ${LATHE_NVCC} ${flags} -I${PROJECT_SOURCE_DIR}/src -MD -MF module.d -shared -o ${module}
          ${CMAKE_CURRENT_SOURCE_DIR}/cuda_driver.cu
  DEPENDS cuda_driver.cu
  DEPFILE module.d
  COMMENT "Building lathe-cuda.so"
  VERBATIM)
add_custom_target(lathe_cuda ALL DEPENDS ${module})
add_dependencies(lathe lathe_cuda)
