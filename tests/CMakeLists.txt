find_package(GTest REQUIRED)
include(GoogleTest)

# One program per layer, from the folder that mirrors it.
foreach(layer base formats kernels device parts text models vision engine chat cluster server hub convert
              api evaluate release)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${layer}_tests ${sources})
  target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${layer}_tests PRIVATE LATHE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # The time goes into the libraries under test; optimising the tests only slows the build.
  target_compile_options(${layer}_tests PRIVATE -O0)
  target_link_libraries(${layer}_tests PRIVATE lathe_${layer} GTest::gmock_main)
  gtest_discover_tests(${layer}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endforeach()
target_link_libraries(base_tests PRIVATE PkgConfig::hwloc)

add_subdirectory(cuda)

# Lets tests/e2e/test_templates.py compare our renderer with Jinja2.
add_executable(render_template tools/render_template.cpp)
target_compile_options(render_template PRIVATE -O0)
target_link_libraries(render_template PRIVATE lathe_text)
set_target_properties(render_template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Lets tests/e2e/test_images.py compare our decoders and resizing with Pillow.
add_executable(decode_image tools/decode_image.cpp)
target_compile_options(decode_image PRIVATE -O0)
target_link_libraries(decode_image PRIVATE lathe_vision)
set_target_properties(decode_image PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(fuzz)
