"""Declares the Cython extensions. A module whose name ends in an instruction set is built for it."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE_ROOTS = {"memsim": ".", "swsgd": ".", "cachefit": "profiling"}
X86_FLAGS = {
    "avx2": ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"],
    "avx2_fma": ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt", "-mfma"],
    "avx512": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
}
COMMON_FLAGS = [
    "-O3",
    "-g1",
    "-fno-math-errno",
    "-ffp-contract=fast",
    # The 24 sums of an AVX-512 or NEON tile stay in registers only if its loops unroll whole.
    "--param=max-completely-peeled-insns=2000",
    # A loop turned into a call to memset or memcpy would touch memory in a way the trace does not know.
    "-fno-builtin-memset",
    "-fno-builtin-memcpy",
    "-fno-builtin-memmove",
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


def extensions():
    headers = [str(path) for path in Path("include").glob("*.h")]
    for package, root in PACKAGE_ROOTS.items():
        for source in sorted(Path(root, package).rglob("*.pyx")):
            flags = next((flags for name, flags in X86_FLAGS.items() if source.stem.endswith(name)), [])
            if flags and platform.machine() != "x86_64":
                continue
            yield Extension(
                ".".join(source.relative_to(root).with_suffix("").parts),
                [str(source)],
                include_dirs=["include"],
                depends=headers,
                extra_compile_args=COMMON_FLAGS + flags,
            )


setup(
    ext_modules=cythonize(list(extensions()), build_dir="build", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": len(os.sched_getaffinity(0))}},
)
