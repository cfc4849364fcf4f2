"""Numba's compiler, less the work that kernels do not need.

Numba optimises every function twice and makes machine code of it, and does both again in each caller. Here a function
that only compiled code calls stays as LLVM's intermediate code until a kernel takes it in, and is optimised once there.
"""

import gc
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Code(JITCodeLibrary):
    _final_module: Any

    def add_ir_module(self, module: Any) -> None:
        for function in (function for function in module.functions if not function.is_declaration):
            if function.name.startswith("_ZN7cpython"):  # it only unpacks the arguments, yet is often the longest
                function.attributes.add("noinline")
                function.attributes.add("optnone")
            else:  # or each vector that is put aside on the stack would straddle two cache lines
                function.attributes.add("nounwind")  # llvmlite prints the alignment only beside another
                function.attributes.alignstack = 64
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _CalleeCode(_Code):
    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        self._get_module_for_linking()
        # Numba goes on to store a pointer in the function's environment variable, so that alone is emitted.
        names = [v.name for v in self._final_module.global_variables if v.name.startswith("_ZN08NumbaEnv")]
        self._final_module = llvm.parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in names))
        super()._finalize_final_module()


class _KernelCode(_Code):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:  # so that unused arguments are not passed
                function.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = False  # ``Lanes`` are vectors already
        options.loop_interleaving = options.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class LeanCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        kind = _CalleeCode if self.state.flags.no_cpython_wrapper else _KernelCode
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # millions of small objects are made, and nearly all live to the end
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class LeanCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first importing all that Numba can compile, which takes longer than a small fit."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
