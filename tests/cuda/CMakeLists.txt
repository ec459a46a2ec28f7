find_package(Boost COMPONENTS context)
if(NOT Boost_CONTEXT_FOUND)
  message(WARNING "Boost.Context is missing, so the CUDA kernels are not tested")
  return()
endif()

# The kernels' own source, compiled for the host. It is never installed.
add_library(lathe_cuda_emulated MODULE emulator/block.cpp emulator/driver.cpp emulator/kernels.cpp)
target_include_directories(lathe_cuda_emulated PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                       ${PROJECT_SOURCE_DIR}/tests)
# A card faults at a load that is not aligned. Kernels read the same bytes as several types.
target_compile_options(lathe_cuda_emulated PRIVATE -O2 -fno-math-errno -fno-strict-aliasing
                       -fsanitize=alignment -fsanitize-undefined-trap-on-error)
if(NOT CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(lathe_cuda_emulated PRIVATE -march=native)  # or each FMA is a call
endif()
target_link_libraries(lathe_cuda_emulated PRIVATE Boost::context)
set_target_properties(lathe_cuda_emulated PROPERTIES PREFIX "" OUTPUT_NAME lathe-cuda-emulated
                      CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# They run on emulated cards, unless LATHE_DEVICE_MODULE names another module.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_tests ${sources})
target_include_directories(cuda_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(cuda_tests PRIVATE LATHE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           LATHE_EMULATED_MODULE="$<TARGET_FILE:lathe_cuda_emulated>")
target_compile_options(cuda_tests PRIVATE -O0)
target_link_libraries(cuda_tests PRIVATE lathe_engine GTest::gmock_main)
add_dependencies(cuda_tests lathe_cuda_emulated)
set_target_properties(cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
