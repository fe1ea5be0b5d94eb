"""The machine that kernels are compiled for, and the key under which their code is cached."""

import functools
import hashlib
import os
import sys
from contextlib import suppress
from importlib import metadata, resources
from types import FunctionType
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from .dependencies import Dependencies

IS_BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")
_PORTABLE_CPU_NAMES = ("generic", "x86-64-v2", "x86-64-v3", "x86-64-v4")


def create_target_machine() -> Any:
    """Return a new LLVM target machine, with the options that numba gives to its own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu_name, features = _get_cpu()
    relocation_model = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        cpu=cpu_name, features=features, opt=3, reloc=relocation_model, codemodel="jitdefault", jit=True
    )


def compute_cache_key(function: FunctionType) -> str:
    """Return a name that changes with anything that can change the machine code of the kernel `function`."""
    digest = hashlib.sha256(_hash_toolchain() + Dependencies(function).digest).hexdigest()
    return f"{function.__name__}-{digest[:32]}"


@functools.cache
def _get_cpu() -> tuple[str, str]:
    """Return the LLVM name and features of the CPU that DISWORLD_CPU names, or by default of this machine's."""
    cpu_name = os.environ.get("DISWORLD_CPU")
    if cpu_name:
        valid_names = _PORTABLE_CPU_NAMES if llvm.get_process_triple().startswith("x86_64") else ("generic",)
        if cpu_name not in valid_names:
            raise ValueError(f"DISWORLD_CPU must be one of {', '.join(valid_names)}, not {cpu_name!r}")
        return cpu_name, ""
    with suppress(RuntimeError):  # LLVM cannot list the features on every platform
        features = llvm.get_host_cpu_features().flatten()
        if "+avx512vbmi2" in features:  # from Ice Lake on, 512-bit vectors hardly lower the clock rate
            features += ",-prefer-256-bit"
        return llvm.get_host_cpu_name(), features
    return llvm.get_host_cpu_name(), ""


@functools.cache
def _hash_toolchain() -> bytes:
    """Return a digest of the target, the libraries' versions, and the source of this package, which has the options."""
    versions = (sys.version, np.__version__, llvmlite.__version__, metadata.version("numba"))
    target = (llvm.get_process_triple(), _get_cpu(), IS_BOUNDS_CHECKED)
    sources = sorted(file.read_bytes() for file in resources.files(__package__).iterdir() if file.name.endswith(".py"))
    return hashlib.sha256(repr((versions, target)).encode() + b"".join(sources)).digest()
