"""Puts the stand-in together under CuPy's names."""

from types import ModuleType, SimpleNamespace

import numpy as np

from tests.backends.cuda.standin import arrays, cublas, kernels, state

cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
vars(cupy).update(
    {name: arrays.lifted(getattr(np, name)) for name in ("zeros", "full", "arange")},
    __version__="14.0.0",
    ndarray=arrays.ndarray,
    empty=arrays.empty,
    asarray=arrays.asarray,
    ascontiguousarray=arrays.lifted(np.ascontiguousarray),
    RawModule=kernels.RawModule,
    _core=SimpleNamespace(
        get_compute_type=lambda dtype: state.machine.compute_type,
        set_compute_type=lambda dtype, kind: setattr(state.machine, "compute_type", kind),
    ),
    cuda=SimpleNamespace(
        Device=state.Device,
        Event=state.Event,
        Stream=state.Stream,
        get_current_stream=state.current_stream,
        get_cublas_handle=cublas.load,
        get_elapsed_time=lambda start, end: 1000 * (end.time - start.time),
        compiler=SimpleNamespace(CompileException=SyntaxError),
        driver=SimpleNamespace(
            CUDADriverError=state.CUDADriverError, ctxGetCurrent=state.current_context
        ),
        memory=SimpleNamespace(OutOfMemoryError=state.OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=state.CUDARuntimeError,
            getDevice=state.current_device,
            getDeviceCount=state.device_count,
            deviceGetPCIBusId=lambda number: f"stand-in:{number}",
            setDevice=state.set_device,
            memGetInfo=lambda: (1 << 30, 1 << 30),
            runtimeGetVersion=lambda: 1000 * cublas.VERSION,
        ),
    ),
)
cupyx.empty_pinned = lambda shape, dtype: np.full(shape, np.nan, dtype)
