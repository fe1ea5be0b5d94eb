"""Removes work from numba that kernels do not need, to shorten the first start. None of it changes a result."""

import functools
import sys
from typing import Any

from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target

_UNUSED_PASS_NAMES = (
    "with_lifting",
    "inline_closure_likes",
    "nopython_rewrites",  # of array expressions
    "inline_overloads",  # LLVM inlines every call
    "ir_legalization",  # which inserts a `del` for each variable, though kernels count no references
)


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """numba's compiler, without the passes for features that kernels cannot use."""

    def define_pipelines(self) -> list[Any]:
        """Return the only pipeline to try."""
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].name() not in _UNUSED_PASS_NAMES]
        pipeline.finalize()
        return [pipeline]


def patch_numba() -> None:
    """Stop numba from generating machine code, and cache its type lookups. It can then compile nothing but kernels."""
    generator = cpu_target.target_context.codegen()
    generator._library_class = _UnoptimizedLibrary
    generator.set_env = lambda name, environment: None
    _cache_scalar_signatures()
    _load_implementations()


def _load_implementations() -> None:
    """Import numba's implementations without SciPy's BLAS, which kernels cannot call and which is slow to import."""
    module_name = "scipy.linalg"
    if module_name in sys.modules:
        return
    sys.modules[module_name] = None  # type: ignore[assignment]
    try:
        cpu_target.target_context.refresh()
    finally:
        del sys.modules[module_name]


class _UnoptimizedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of one function. numba would link, optimise and assemble each, though only whole kernels run."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return a module with this function and all that it calls."""
        libraries = [self]
        for library in libraries:
            libraries += [callee for callee in dict.fromkeys(library._linking_libraries) if callee not in libraries]
        module = self._final_module.clone()
        for library in libraries[1:]:
            module.link_in(library._final_module, preserve=True)
        return module


def _cache_scalar_signatures() -> None:
    """Cache the signatures of calls on scalars. numba searches an operator's overloads several times for each use."""
    find_signature = types.Function.get_call_type
    find_cached_signature = functools.cache(
        lambda function_type, context, arguments: find_signature(function_type, context, arguments, {})
    )

    def get_call_type(function_type: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(argument, types.Number | types.Boolean) for argument in arguments):
            return find_signature(function_type, context, arguments, keywords)
        return find_cached_signature(function_type, context, tuple(arguments))

    types.Function.get_call_type = get_call_type
