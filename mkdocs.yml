# The manual's site. Zensical builds it, from this file in MkDocs' format.
site_name: pirlite
use_directory_urls: false
theme:
  font: false
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - offline  # so that search works in a site that is opened as files
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warnings: false  # an overloaded method's arguments are not in its signature
            inherited_members: true
            members: false
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Run a model:
      - ONNX models: onnx-models.md
      - Paddle models: paddle-models.md
      - Legacy Paddle models: legacy-models.md
      - Command line: command-line.md
      - RapidOCR: rapidocr.md
      - PaddleOCR and PaddleX: paddleocr.md
      - Code for ONNX Runtime: onnxruntime-api.md
      - Code for Paddle Inference: paddle-inference-api.md
      - When to choose another runtime: comparison.md
  - Deploy it:
      - In a service: serving.md
      - A model as a library: libraries.md
      - Performance: performance.md
      - Devices: devices.md
      - Engines: engines.md
      - Saving: saving.md
  - Experiment with the compiler:
      - A tour: tour.md
      - Tutorial: tutorial.md
      - Python: python.md
      - Control flow and effects: control-flow.md
      - Passes: passes.md
      - Testing: testing.md
      - Debugging: debugging.md
      - Profiling and drawing: profiling.md
      - MLIR and xdsl: mlir.md
  - Extend pirlite:
      - Your own ops: own-ops.md
      - Your own kernels: own-kernels.md
      - Extern functions: extern-functions.md
      - Writing a device: writing-a-device.md
      - Architecture: architecture.md
  - Reference:
      - API reference: api.md
      - Ops: ops.md
      - The core of ops: core.md
      - Numbers: numbers.md
      - Complex numbers: complex-numbers.md
      - Text format: text-format.md
      - Glossary: glossary.md
