"""Opens a model on one runtime, in a process of its own, and answers requests to time it.

A peer's process needs no pirlite, so it can be in another environment.
"""

import os
import sys
import time


def open_pirlite(model, onnx, threads, precision="highest"):
    import pirlite

    run = pirlite.compile(model, threads=threads, precision=precision)
    return lambda feeds: list(run(feeds).values())


def open_onnxruntime(model, onnx, threads):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def open_openvino(model, onnx, threads, in_float32=True):
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    settings["INFERENCE_NUM_THREADS"] = threads
    file = model if model.endswith(".pdmodel") else onnx
    compiled = openvino.Core().compile_model(file, "CPU", settings)
    return lambda feeds: list(compiled(feeds).values())


def open_paddle(model, onnx, threads, onednn=False):
    from paddle import inference

    config = inference.Config(model, model.rpartition(".")[0] + ".pdiparams")
    config.set_cpu_math_library_num_threads(threads)
    (config.enable_mkldnn if onednn else config.disable_mkldnn)()
    predictor = inference.create_predictor(config)

    def run(feeds):
        for name in feeds:
            predictor.get_input_handle(name).copy_from_cpu(feeds[name])
        predictor.run()
        outputs = map(predictor.get_output_handle, predictor.get_output_names())
        return [output.copy_to_cpu() for output in outputs]

    return run


RUNTIMES = {
    "pirlite": open_pirlite,
    "pirlite, high": lambda *given: open_pirlite(*given, precision="high"),
    "Paddle": open_paddle,
    "Paddle, oneDNN": lambda *given: open_paddle(*given, onednn=True),
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
    "OpenVINO, default": lambda *given: open_openvino(*given, in_float32=False),
}


def serve(name, model, onnx, threads, inputs, outputs):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the peers print as they please
    import numpy as np
    from timing import best_of, megabytes

    run, feeds = RUNTIMES[name](model, onnx, int(threads)), dict(np.load(inputs))
    results, answered = run(feeds), time.time()
    np.savez(outputs, *results)
    print(answered, megabytes(at_its_peak=True), file=answers)
    for _ in sys.stdin:
        print(*best_of([lambda: run(feeds)], 1), file=answers)


if __name__ == "__main__":
    serve(*sys.argv[1:])
