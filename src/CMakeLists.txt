find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  libevent_core libevent_extra libevent_openssl openssl libnghttp2 libprotobuf-c jansson yaml-0.1)
find_library(CSV_LIBRARY csv REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

# The kubelet's messages. Generated code is held to no warnings of ours.
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB protos CONFIGURE_DEPENDS rpc/*.proto)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h DEPENDS ${proto}
    COMMAND ${PROTOC_C} --c_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/rpc ${proto})
  set_source_files_properties(${generated}/${name}.pb-c.c PROPERTIES COMPILE_OPTIONS -w)
  list(APPEND messages ${generated}/${name}.pb-c.c)
endforeach()

# Everything but the command line, so that unit tests can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(product STATIC ${sources} ${messages})
target_include_directories(product PUBLIC .)
target_include_directories(product SYSTEM PUBLIC ${generated})
target_compile_definitions(product PUBLIC GPUCARVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(product PUBLIC PkgConfig::LIBRARIES ${CSV_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

target_compile_options(product PUBLIC -fPIE -fstack-protector-strong -fstack-clash-protection)
target_link_options(product PUBLIC -pie LINKER:-z,relro,-z,now,-z,noexecstack)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(product PUBLIC -fcf-protection=full)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(product PUBLIC -mbranch-protection=standard)
endif()

# glibc's checked functions need optimisation, and would hide calls from ASan. Their level 3 needs GCC 12.
if(SANITIZE OR FUZZ)
  target_compile_options(product PUBLIC -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(product PUBLIC -fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  target_compile_options(product PUBLIC
    -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$<IF:$<VERSION_LESS:$<C_COMPILER_VERSION>,12>,2,3>)
endif()

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(gpucarve ${commands})
target_link_libraries(gpucarve PRIVATE product)
set_target_properties(gpucarve PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
