# Cross-builds for 32-bit Arm, which has only the scalar kernels, and runs the tests under qemu-user.
set(triple arm-linux-gnueabihf)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm)
include(${CMAKE_CURRENT_LIST_DIR}/cross-linux.cmake)
