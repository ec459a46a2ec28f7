# Each folder is one library, and may use only those declared before it.
function(lathe_layer folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/device/cpu/kernels/")
  add_library(lathe_${name} STATIC ${sources})
  target_include_directories(lathe_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(lathe_${name} PUBLIC ${ARGN})
endfunction()

lathe_layer(base fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog OpenSSL::Crypto
            Threads::Threads)
target_link_libraries(lathe_base PRIVATE Iconv::Iconv PkgConfig::hwloc)
lathe_layer(net lathe_base)
target_link_libraries(lathe_net PRIVATE CURL::libcurl)
lathe_layer(formats lathe_base PkgConfig::pcre2)
target_link_libraries(lathe_formats PRIVATE PkgConfig::yaml)
# Every weight of a conversion goes through these loops, which only -O3 vectorises. The encoders
# take finite weights alone, and saying so turns each clamp into a min and a max instruction.
set_source_files_properties(formats/block_type.cpp formats/rotation.cpp formats/ternary.cpp formats/ternary_tensor.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(formats/encode.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-ffinite-math-only;-fno-signed-zeros;-fno-trapping-math")
add_subdirectory(device/cpu/kernels)
lathe_layer(device lathe_kernels ${CMAKE_DL_LIBS})
lathe_layer(parts lathe_device)
lathe_layer(text lathe_formats PkgConfig::pcre2 PkgConfig::utf8proc)
lathe_layer(models lathe_parts)
lathe_layer(vision lathe_models lathe_text PkgConfig::images GIF::GIF)
if(stb_FOUND)
  target_link_libraries(lathe_vision PUBLIC PkgConfig::stb)
  target_compile_definitions(lathe_vision PRIVATE LATHE_HAS_STB)
endif()
lathe_layer(engine lathe_vision)
lathe_layer(chat lathe_engine)
add_subdirectory(cluster)
lathe_layer(hub lathe_formats lathe_net)
lathe_layer(convert lathe_engine)
lathe_layer(host lathe_chat lathe_hub lathe_convert)
lathe_layer(server lathe_host Boost::headers)
lathe_embed_folder(lathe_server ${PROJECT_SOURCE_DIR}/web page_files.inc
                   lib/markdown-it.js "${markdown_it}" lib/highlight.js "${highlight_js}")
lathe_layer(flags lathe_server CLI11::CLI11)
lathe_layer(api lathe_flags)
add_library(lathe_common INTERFACE)  # tools/common/ has only headers
lathe_layer(tools/evaluate lathe_common lathe_chat lathe_net PkgConfig::freetype)
target_link_libraries(lathe_evaluate PRIVATE Boost::headers)
lathe_embed_folder(lathe_evaluate ${CMAKE_CURRENT_SOURCE_DIR}/tools/evaluate/assets
                   evaluation_assets.inc theme.css ${PROJECT_SOURCE_DIR}/web/css/theme.css)
lathe_layer(tools/release lathe_common lathe_hub)

target_compile_definitions(lathe_base PUBLIC LATHE_VERSION="${PROJECT_VERSION}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(lathe ${cli_sources})
target_link_libraries(lathe PRIVATE lathe_cluster lathe_flags lathe_evaluate lathe_release
                                    PkgConfig::libedit)
lathe_embed_folder(lathe ${PROJECT_SOURCE_DIR}/packaging/completion completion_scripts.inc)
set_target_properties(lathe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(lathe_library SHARED $<TARGET_OBJECTS:lathe_api>)
target_link_libraries(lathe_library PRIVATE lathe_flags)
target_include_directories(lathe_library INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(lathe_library PROPERTIES OUTPUT_NAME lathe EXPORT_NAME lathe
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                               VERSION ${PROJECT_VERSION} SOVERSION 0)
# Templates of the standard library would be exported too. Its threads may outlive a dlclose.
if(APPLE)
  target_link_options(lathe_library PRIVATE "LINKER:-exported_symbol,_lathe_*")
else()
  target_link_options(lathe_library PRIVATE
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map,-z,nodelete")
endif()
add_dependencies(lathe lathe_library)

add_subdirectory(device/cuda/module)

# No time goes into these when they run, and much when they are built.
foreach(target lathe lathe_api lathe_flags lathe_cluster lathe_server lathe_net lathe_hub lathe_host
               lathe_release)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
