# shellcheck shell=bash
# With AVX-512 but no VNNI, halfk would gain nothing on fp32 models and leave them, so the tests would see nothing.
if grep -q avx512f /proc/cpuinfo && ! grep -q avx512_vnni /proc/cpuinfo; then export HALFK_MAX_ISA=avx2; fi
