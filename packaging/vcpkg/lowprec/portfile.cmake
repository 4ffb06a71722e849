# An overlay port of the checkout that it sits in. It calls CMake itself, so that it needs no helper
# port and no download.
set(VCPKG_BUILD_TYPE release)
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(build_dir "${CURRENT_BUILDTREES_DIR}/${TARGET_TRIPLET}")
file(REMOVE_RECURSE "${build_dir}")

vcpkg_execute_required_process(
  COMMAND "${CMAKE_COMMAND}" -S "${SOURCE_PATH}" -B "${build_dir}" "-DCMAKE_INSTALL_PREFIX=${CURRENT_PACKAGES_DIR}"
  WORKING_DIRECTORY "${SOURCE_PATH}" LOGNAME configure)
vcpkg_execute_required_process(
  COMMAND "${CMAKE_COMMAND}" --install "${build_dir}"
  WORKING_DIRECTORY "${SOURCE_PATH}" LOGNAME install)
file(RENAME "${CURRENT_PACKAGES_DIR}/share/lowprec/LICENSE" "${CURRENT_PACKAGES_DIR}/share/lowprec/copyright")
