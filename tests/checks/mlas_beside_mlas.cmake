# Builds and runs mlas_beside_mlas.cpp. Set cxx, the build machine's compiler with its flags, and CHECKS.
cmake_minimum_required(VERSION 3.21)

set(source ${CHECKS}/mlas_beside_mlas.cpp)
execute_process(COMMAND ${cxx} -O0 -DAS_MLAS -c ${source} -o as_mlas.o COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${cxx} -O0 as_mlas.o ${source} -o mlas_beside_mlas COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ./mlas_beside_mlas COMMAND_ERROR_IS_FATAL ANY)
