# The simulator. Its libraries and programs run in any container that has glibc, so they link nothing else
# and are never sanitized. gpucarve-sim carries them inside itself.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
include_directories(.)

file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
add_library(sim-driver STATIC ${sources})

# Builds the sources in FOLDER as a part of the driver, which tool/install.c embeds.
function(driver_part folder soname)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(soname)
    add_library(sim-${folder} MODULE ${sources})
    # Their declarations are in NVIDIA's headers.
    target_compile_options(sim-${folder} PRIVATE -Wno-missing-prototypes)
    target_link_options(sim-${folder} PRIVATE LINKER:-soname,${soname} LINKER:-z,defs LINKER:-z,nodelete)
  else()
    add_executable(sim-${folder} ${sources})
  endif()
  target_link_libraries(sim-${folder} PRIVATE sim-driver)
  target_link_options(sim-${folder} PRIVATE LINKER:--strip-debug)
  set_target_properties(sim-${folder} PROPERTIES OUTPUT_NAME ${folder} PREFIX "" SUFFIX ".part")
  set_property(SOURCE tool/install.c APPEND PROPERTY OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${folder}.part)
  add_dependencies(gpucarve-sim sim-${folder})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS tool/*.c)
add_executable(gpucarve-sim ${sources})
target_link_libraries(gpucarve-sim PRIVATE sim-driver)
target_compile_definitions(gpucarve-sim PRIVATE PARTS_DIR="${CMAKE_CURRENT_BINARY_DIR}")

driver_part(nvml libnvidia-ml.so.1)
driver_part(cuda libcuda.so.1)
driver_part(smi "")
driver_part(mps_control "")
driver_part(mps_server "")
driver_part(modprobe "")
target_link_options(sim-modprobe PRIVATE -static LINKER:--gc-sections)

file(GLOB sources CONFIGURE_DEPENDS probe/*.c)
add_executable(cuda-probe ${sources})
target_link_libraries(cuda-probe PRIVATE sim-driver)

set_target_properties(gpucarve-sim cuda-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
