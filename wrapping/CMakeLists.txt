cmake_minimum_required(VERSION 3.20.6...3.22.6)

project(PGReg)

set(EXTENSION_CATEGORY "Registration")
set(EXTENSION_CONTRIBUTORS "The itk_pgreg developers")
set(EXTENSION_DESCRIPTION "Builds an atlas from unlabelled images of one kind of object, and sends markups from one image to all.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(PGReg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
