"""The private parts of Numba that gatelearn uses.

An override of a method that has moved would silently do nothing, so each is named here. Run this before
raising Numba's upper bound in pyproject.toml.
"""

import inspect
from pkgutil import resolve_name

import numba
import pytest
from numba.core import caching, compiler_machinery

from gatelearn.runtime import jit
from gatelearn.runtime.jit import kernel

PARAMETERS = {
    "caching:FunctionCache._load_overload": "self sig target_context",
    "caching:FunctionCache.load_overload": "self sig target_context",
    "caching:IndexDataCacheFile.load": "self key",
    "caching:IndexDataCacheFile.save": "self key data",
    "caching:IndexDataCacheFile._load_index": "self",
    "cgutils:get_item_pointer": "context builder aryty ary inds",
    "cgutils:get_or_insert_function": "module fnty name",
    "cgutils:unpack_tuple": "builder tup",
    "codegen:JITCodeLibrary._optimize_final_module": "self",
    "codegen:JITCodeLibrary._optimize_functions": "self ll_module",
    "codegen:JITCodeLibrary.enable_object_caching": "self",
    "codegen:JITCodeLibrary.get_defined_functions": "self",
    "compiler:Compiler.define_pipelines": "self",
    "dispatcher:Dispatcher.compile": "self sig",
    "dispatcher:Dispatcher.enable_caching": "self",
    "runtime:rtsys.initialize": "ctx",
    "serialize:dumps": "obj",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_private_function_is_where_it_was(name):
    parameters = inspect.signature(resolve_name(f"numba.core.{name}")).parameters.values()
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    assert required == PARAMETERS[name].split()


def increment(number):
    return number + 1


def test_a_dispatcher_keeps_its_cache_file_where_we_replace_it():
    assert type(numba.njit(cache=True)(increment)._cache._cache_file) is caching.IndexDataCacheFile


def test_the_passes_that_we_leave_out_have_their_names():
    assert {each.name() for each in compiler_machinery._pass_registry._registry} >= jit._UNUSED_PASSES


def test_the_nrt_option_still_forbids_allocation():
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda size: len([0] * size))(3)


def test_a_kernel_is_still_emitted_into_our_library():
    fresh = numba.njit(pipeline_class=jit._KernelCompiler)(increment)
    assert fresh(1) == 2
    assert type(fresh.overloads[fresh.signatures[0]].library) is jit._KernelLibrary
