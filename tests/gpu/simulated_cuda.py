"""A pytest plugin that gives its process a simulated `cuda` device, for good.

A tensor on that device keeps its values on the CPU, and raises the errors that CUDA would: for
mixed devices, `numpy()`, a CPU's generator, and unequal strides in fused Adam. CUDA graphs,
streams, pinned memory, cuDNN and running out of memory are not simulated.
"""

import ctypes
import functools
import threading
import warnings
from pathlib import Path
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

aten, CPU, CUDA = torch.ops.aten, torch.device("cpu"), torch.device("cuda", 0)
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
INDEXING |= {aten._unsafe_index, aten._unsafe_index_put}
FACTORIES = [aten.arange, aten.empty, aten.empty_strided, aten.eye, aten.full, aten.linspace]
FACTORIES += [aten.ones, aten.scalar_tensor, aten.zeros]
FACTORIES += [aten.rand, aten.randint, aten.randn, aten.randperm]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        self = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=CUDA, **layout)
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **(kwargs or {}))

    def __deepcopy__(self, memo):
        copy = OnDevice(self.host.clone()).requires_grad_(self.requires_grad)
        vars(copy).update(vars(self), host=copy.host)
        return copy

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __format__(self, spec):
        return format(self.host, spec)

    def tolist(self):
        return self.host.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.host.clone().numpy()

    def new_tensor(self, data, **options):
        return torch.tensor(data, **{"dtype": self.dtype, "device": CUDA} | options)


def check(operation, args, kwargs):
    """Raise the error that CUDA would raise for these arguments, if any."""
    family, operands = operation.overloadpacket, tree_leaves((args, kwargs))
    if family in INDEXING:  # The indices may be on the CPU.
        operands = [args[0], *args[2:]]
    on_host = [x for x in operands if torch.is_tensor(x) and not isinstance(x, OnDevice)]
    # A single number may be on the CPU, unless it receives the result.
    is_written = operation._schema.is_mutable and any(x is args[0] for x in on_host)
    if family is not aten.copy_ and (is_written or any(x.ndim and x.numel() for x in on_host)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if any(isinstance(x, torch.Generator) for x in operands):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if family is aten._assert_tensor_metadata and kwargs.get("device") == CPU:
        raise RuntimeError("Tensor device mismatch! Expected: cpu, Got: cuda:0")
    if family in (aten._fused_adam_, aten._fused_adamw_):
        for tensors in zip(*args[:4], strict=True):
            if len({t.squeeze().stride() for t in tensors}) > 1:
                raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs differ in layout")


def compute(operation, /, *args, **kwargs):
    """Carry out an operation of the device on the CPU."""
    check(operation, args, kwargs)
    given = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    owners = {id(getattr(x, "host", x)): x for x in given}
    leaves_device = kwargs.get("device") == CPU
    args, kwargs = tree_map_only(OnDevice, lambda x: x.host, (args, kwargs))
    kwargs |= {key: v for key, v in (("device", CPU), ("pin_memory", False)) if key in kwargs}
    with torch._C._AutoDispatchBelowADInplaceOrView():
        result = operation(*args, **kwargs)

    def placed(host):
        if not (operation._schema.is_mutable and id(host) in owners):
            return OnDevice(host)
        owner = owners[id(host)]
        if (owner.shape, owner.stride()) != (host.shape, host.stride()):  # As after `unsqueeze_`.
            owner.data = OnDevice(host)
        return owner

    return result if leaves_device else tree_map_only(torch.Tensor, placed, result)


def pretend_to_have_a_context():
    """Answer autograd's question to the driver, whether the device has a context, with yes.

    The question is the fifth virtual method in ATen's AcceleratorHooksInterface.h, so this gives
    CUDA's hooks a changed copy of their table of methods. Look here if a new PyTorch crashes.
    """
    library = ctypes.CDLL(Path(torch.__file__).parent / "lib/libtorch_cpu.so")
    get_hooks = library._ZN2at6detail12getCUDAHooksEv  # at::detail::getCUDAHooks
    get_hooks.restype = ctypes.c_void_p
    methods, header = ctypes.c_void_p.from_address(get_hooks()), 2
    table_type, offset = ctypes.c_void_p * 80, header * ctypes.sizeof(ctypes.c_void_p)
    table = table_type(*table_type.from_address(methods.value - offset))
    answer = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)(lambda *_: True)
    table[header + 4] = ctypes.cast(answer, ctypes.c_void_p)
    methods.value = ctypes.addressof(table) + offset
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((table, answer)))  # They must outlive Python.
    torch._C._ensureCUDADeviceGuardSet()


def replace_factories():
    """Make functions such as `torch.zeros` return simulated tensors for the device `cuda`."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of each replaced kernel.
        for family in FACTORIES:
            for operation in (getattr(family, name) for name in family.overloads()):
                if any(argument.name == "device" for argument in operation._schema.arguments):
                    library.impl(operation, functools.partial(compute, operation), "CUDA")

    def unpinned(make):
        return lambda *args, pin_memory=False, **options: make(*args, **options)

    def tensor(data, *, device=None, requires_grad=False, make=torch.tensor, **options):
        return make(data, **options).to(device).requires_grad_(requires_grad)

    torch.empty, torch.zeros, torch.tensor = map(unpinned, (torch.empty, torch.zeros, tensor))
    torch.Tensor.pin_memory = torch.Tensor.clone
    return library


def replace_queries():
    """Answer in place of the driver, and turn off what needs its libraries."""
    answers = {
        "_lazy_init": None,
        "current_device": 0,
        "current_stream": mock.Mock(),
        "device_count": 1,
        "get_device_capability": (9, 0),
        "get_device_name": "simulated",
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "mem_get_info": (8e9, 8e9),
        "set_stream": None,
        "set_sync_debug_mode": None,
        "synchronize": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.make_graphed_callables = lambda module, *_, **__: module
    torch.accelerator.current_accelerator = lambda *_, **__: None
    torch.accelerator.is_available = lambda: False
    torch.backends.cudnn.enabled = False
    for kernel in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{kernel}_sdp")(False)
    # Inference mode does not work with subclasses of tensors.
    torch.inference_mode = lambda mode=True: torch.no_grad() if mode else torch.enable_grad()


def prepare_thread():
    torch.autograd.set_multithreading_enabled(False)  # The device has no thread of its own.
    torch._C._set_only_lift_cpu_tensors(True)  # Python's numbers reach it through the CPU.


def run_prepared(thread, run=threading.Thread.run):
    prepare_thread()
    run(thread)


# A parameter keeps its identity when `Module.to` changes its class.
torch.__future__.set_swap_module_params_on_conversion(True)
pretend_to_have_a_context()
KERNELS = replace_factories()  # They last as long as this object.
replace_queries()
prepare_thread()
threading.Thread.run = run_prepared
