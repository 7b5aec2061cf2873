"""The kernels with every index and every vector access checked. Numba reads that setting once in a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hands import group_errors, hands

import itk_pgreg
from itk_pgreg.compute.simd import CHECKED

TESTS = Path(__file__).parents[1]
OF_KERNELS = [
    "compute/test_bounds.py",
    "compute/test_simd.py",
    "compute/test_kernels.py",
    "cascade/test_alignment.py",
    "cascade/test_filters.py",
    "retrieval/test_stages.py",
    "stages/test_geometry.py",
    "stages/test_groupwise.py",
    "stages/test_parts.py",
    "transforms/test_transforms.py",
]

if CHECKED:

    def test_images_register():
        images, truth = hands(4, size=150, spread=0.5)
        assert group_errors(itk_pgreg.register(images), truth).mean() < 1

    def test_volumes_register():
        volumes, truth = hands(3, size=50, dimension=3, spread=0.3)
        assert group_errors(itk_pgreg.register(volumes), truth).mean() < 2.5

else:

    @pytest.mark.slow
    def test_no_kernel_leaves_its_arrays():
        quick_to_compile = {"NUMBA_OPT": "1", "NUMBA_LOOP_VECTORIZE": "0"}
        environment = os.environ | quick_to_compile | {"NUMBA_BOUNDSCHECK": "1"}
        command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *OF_KERNELS]
        done = subprocess.run(command, cwd=TESTS, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
