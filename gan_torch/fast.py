"""Tracing, compiling and CUDA graphs, for any function from tensors of fixed shapes to tensors.

`torch.compile` alone cannot take second derivatives. Tracing the function with its calls to autograd gives a plain
forward graph, which it can.
"""

import functools
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.fx.experimental.proxy_tensor import make_fx

from gan_torch.devices import TENSOR_CORES
from riceleaf_tools.util.progress import say

Function = Callable[..., Tensor]
WARM_UPS = 2


def available(device: torch.device) -> bool:
    """On a GPU only: a CPU would need a C++ compiler, and minutes to use it."""
    is_recent_gpu = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= TENSOR_CORES
    return is_recent_gpu and bool(find_spec("triton")) and not torch._dynamo.config.disable


def traced(
    module: nn.Module, fixed: Sequence[Any], inputs: Sequence[Tensor]
) -> tuple[torch.fx.GraphModule, list[Tensor]]:
    """`module(*fixed, *inputs)` as a graph, and the module's tensors, which the graph takes before the inputs."""
    own = {**dict(module.named_parameters()), **dict(module.named_buffers())}

    def pure(*tensors: Tensor) -> Tensor:
        state = {name: tensor.detach() for name, tensor in zip(own, tensors, strict=False)}
        return functional_call(module, state, (*fixed, *tensors[len(own) :]))

    tensors = [tensor.detach() for tensor in own.values()]  # The same memory, so updates in place reach the graph.
    graph = make_fx(pure, tracing_mode="fake")(*tensors, *inputs)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph, tensors


class Compiler:
    """Its functions share one pool of GPU memory, so use each one's result before calling any again."""

    def __init__(self) -> None:
        self.pool: Any = None
        self.can_record = True

    def __call__(self, module: nn.Module, fixed: Sequence[Any], examples: Sequence[Tensor]) -> Function:
        """`module(*fixed, *inputs)` in the fastest form that works here: recorded, only compiled, or eager."""
        graph, tensors = traced(module, fixed, examples)
        kernels = torch.compile(graph, fullgraph=True, dynamic=False)

        @torch.no_grad()
        def run(*inputs: Tensor) -> Tensor:
            return kernels(*tensors, *inputs)

        try:
            run(*examples)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:  # The compiler's errors, a missing or unsuitable Triton among them.
            say(f"Note: compiling failed, so this runs about three times slower. {_first_line(error)}")
            return functools.partial(module, *fixed)
        if not (examples[0].is_cuda and self.can_record):
            return run
        try:
            return self._recorded(run, examples)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            say(f"Note: recording a CUDA graph failed, so this runs somewhat slower. {_first_line(error)}")
            self.can_record = False
            _end_failed_recording()
            return run

    def _recorded(self, run: Function, examples: Sequence[Tensor]) -> Function:
        """One launch then replays all of the function's kernels. Each replay draws from the current seed."""
        slots = [example.clone() for example in examples]
        stream = torch.cuda.Stream()
        recording = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # Also restores the stream after a failed recording, which PyTorch does not.
            for _ in range(WARM_UPS):
                run(*slots)
            with torch.cuda.graph(recording, pool=self.pool, capture_error_mode="thread_local"):
                result = run(*slots)
        self.pool = recording.pool()

        def replay(*inputs: Tensor) -> Tensor:
            for slot, given in zip(slots, inputs, strict=True):
                slot.copy_(given)
            recording.replay()
            return result

        return replay


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _end_failed_recording() -> None:
    """The random generator refuses to draw until a recording has ended well."""
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.zeros(1, device="cuda")
